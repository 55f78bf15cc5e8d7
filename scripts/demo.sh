# Sourced after setup.sh: running `covey dev` in the background, with the example deployed.

# start_dev DIR ARGUMENTS...: returns once the cluster is ready. It stops when the script ends.
start_dev() {
    local directory=$1
    shift
    trap stop_dev EXIT
    covey dev "$@" &
    dev_pid=$!
    # The pid tells this run's file from one that a killed run left.
    until grep -qs "^  \"pid\": $dev_pid,\$" "$directory/cluster.json"; do
        if ! kill -0 "$dev_pid" 2>/dev/null; then
            wait "$dev_pid"
            exit
        fi
        sleep 0.1
    done
    unset COVEY_URL COVEY_TOKEN
    export COVEY_CONFIG=$directory/client.yaml
}

stop_dev() {
    trap '' INT TERM HUP
    if kill -TERM "$dev_pid" 2>/dev/null; then
        wait "$dev_pid"
    fi
}

example_urls() {
    covey get tasks --service web -o json | python -c '
import json, sys
for task in json.load(sys.stdin)["items"]:
    if task["status"]["ready"]:
        print("http://127.0.0.1:%d/" % task["placement"]["ports"]["http"])'
}
