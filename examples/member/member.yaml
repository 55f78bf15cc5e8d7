# Three members, as in a ZooKeeper ensemble. The slot is the id, and the epoch is the fencing token.
apiVersion: covey/v1
kind: Service
metadata:
  name: member
spec:
  replicas: 3
  task:
    command:
      - python3
      - -uc
      - |
        import os, sys, time
        from http.client import HTTPConnection, HTTPException
        from pathlib import Path

        myid, token = os.environ["COVEY_SLOT"], os.environ["COVEY_EPOCH"]
        Path("myid").write_text(f"{myid}\n")
        print(f"member {myid}, with token {token}")

        def write(value):
            store = HTTPConnection(os.environ["STORE"], timeout=5)
            try:
                store.request("PUT", f"/{myid}?token={token}&value={value}")
                return store.getresponse().status
            except (OSError, HTTPException) as error:
                print(f"cannot reach the store: {error}")
            finally:
                store.close()

        while (status := write(os.environ["COVEY_TASK"])) != 409:
            if status == 200:
                Path("joined").touch()
            time.sleep(1)
        sys.exit(f"a newer member {myid} has taken over")
    env:
      STORE: 127.0.0.1:7790
    check: {command: [test, -e, joined]}
  disconnect: {policy: fence, after: 30s}
  update:
    minHealthy: 1s
