"""One module for each verb, named for it. `main.py` lists them."""
