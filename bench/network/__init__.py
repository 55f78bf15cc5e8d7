"""The cases that need the mesh. They run on machines made of namespaces, with no way out."""
