# Covey's alerts. docs/operate/alerts.md says what each means and what to do.
#
# Every copy of the API serves the whole region's state, so each rule merges the copies
# with min or max. An alert then fires once, and keeps firing while copies come and go.
groups:
  - name: covey-services
    rules:
      - alert: CoveyReplicasMissing
        expr: |
          max by (region, namespace, service) (
            covey_service_replicas_desired - covey_service_replicas_ready
          ) > 0
          unless on (region, namespace, service) (
            covey_service_health{health="progressing"} == 1
            and on (region, namespace, service) covey_deployment_state{state="running"} == 1
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.service }} in {{ $labels.region }} is missing {{ $value }} of its replicas."
          description: "Run: covey why {{ $labels.service }} -n {{ $labels.namespace }} --region {{ $labels.region }}"

      - alert: CoveyCrashLooping
        expr: max by (region, namespace, service) (covey_service_crash_looping_slots) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.service }} in {{ $labels.region }} keeps crashing in {{ $value }} of its slots."
          description: "Run: covey why {{ $labels.service }} -n {{ $labels.namespace }} --region {{ $labels.region }}"

      - alert: CoveyServiceDegraded
        # Covers the causes that the two alerts above do not, such as a rolled-back secret.
        expr: |
          max by (region, namespace, service) (covey_service_health{health="degraded"}) == 1
          unless on (region, namespace, service) (
            covey_service_replicas_desired > covey_service_replicas_ready
            or covey_service_crash_looping_slots > 0
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.service }} in {{ $labels.region }} is degraded, though its replicas are ready."
          description: "Run: covey why {{ $labels.service }} -n {{ $labels.namespace }} --region {{ $labels.region }}"

      - alert: CoveySlotContested
        expr: max by (region, namespace, service) (covey_service_contested_slots) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.service }} in {{ $labels.region }} may be running twice in {{ $value }} of its slots."
          description: Bring the silent node back, or make sure that it is off and then delete it.

      - alert: CoveyRolloutStuck
        expr: |
          time() - max by (region, namespace, service, waiting_for) (
            covey_deployment_progress_timestamp_seconds
          ) > 3600
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The rollout of {{ $labels.namespace }}/{{ $labels.service }} in {{ $labels.region }} has waited over an hour for {{ $labels.waiting_for }}."
          description: "Run: covey rollout status {{ $labels.service }} -n {{ $labels.namespace }} --region {{ $labels.region }}"

      - alert: CoveyRolloutFailed
        # A deployment that was rolled back needs no repair, so it fires for only an hour.
        expr: |
          max by (region, namespace, service) (covey_deployment_state{state="failed"}) == 1
          or
          time() - max by (region, namespace, service) (
            covey_deployment_failure_timestamp_seconds
          ) < 3600
        labels: {severity: warning}
        annotations:
          summary: "A rollout of {{ $labels.namespace }}/{{ $labels.service }} in {{ $labels.region }} failed."
          description: "Run: covey get deployments --service {{ $labels.service }} -n {{ $labels.namespace }} --region {{ $labels.region }}"

  - name: covey-jobs
    rules:
      - alert: CoveyJobFailed
        expr: max by (region, namespace, job_name) (covey_job_last_run_state{state="failed"}) == 1
        labels: {severity: warning}
        annotations:
          summary: "The last run of {{ $labels.namespace }}/{{ $labels.job_name }} in {{ $labels.region }} failed."
          description: "Run: covey why {{ $labels.job_name }} -n {{ $labels.namespace }} --region {{ $labels.region }}"

      - alert: CoveyJobUnknown
        expr: max by (region, namespace, job_name) (covey_job_last_run_state{state="unknown"}) == 1
        labels: {severity: warning}
        annotations:
          summary: "The last run of {{ $labels.namespace }}/{{ $labels.job_name }} in {{ $labels.region }} may or may not have done its work."
          description: "Run: covey why {{ $labels.job_name }} -n {{ $labels.namespace }} --region {{ $labels.region }}"

      - alert: CoveyJobOverdue
        expr: |
          max by (region, namespace, job_name, cause) (
            label_replace(time() - covey_job_next_run_timestamp_seconds > 300, "cause", "late", "", "")
            or label_replace(covey_job_last_run_state{state="missed"} == 1, "cause", "missed", "", "")
            or time() - covey_job_waiting_since_timestamp_seconds > 3600
          )
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.job_name }} in {{ $labels.region }} has not run when it should have ({{ $labels.cause }})."
          description: "Run: covey why {{ $labels.job_name }} -n {{ $labels.namespace }} --region {{ $labels.region }}"

  - name: covey-network
    rules:
      - alert: CoveyNodesUnreachable
        # One alert for a region, since a node that is cut off fails with each of its peers.
        expr: count by (region) (max by (region, node) (covey_node_unreachable_peers) > 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} ready nodes in {{ $labels.region }} cannot reach all the others."
          description: "Run: covey network check --region {{ $labels.region }}"

      - alert: CoveyNodeOffMesh
        expr: max by (region) (covey_network_condition{condition="off-mesh"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A node in {{ $labels.region }} cannot join the mesh, so its tasks cannot reach other nodes' by name."
          description: "Run: covey network check --region {{ $labels.region }}"

      - alert: CoveyNetworkFault
        expr: max by (region, condition) (covey_network_condition{condition=~"network-fault|address-range"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Part of the network in {{ $labels.region }} does not work ({{ $labels.condition }})."
          description: "Run: covey network check --region {{ $labels.region }}"

      - alert: CoveyAddressesLow
        expr: |
          max by (region, pool, node) ({__name__=~"covey_network_allocations|covey_node_task_addresses", state="used"})
          > 9 * max by (region, pool, node) ({__name__=~"covey_network_allocations|covey_node_task_addresses", state="free"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 90% of the addresses for {{ with $labels.node }}tasks on {{ . }}{{ end }}{{ $labels.pool }} in {{ $labels.region }} are in use."
          description: Widen the range in the allocator's settings before it runs out.

  - name: covey-cluster
    rules:
      - alert: CoveyNodeDown
        # A node that is cordoned and empty is assumed to be down for maintenance.
        expr: |
          min by (region, node) (covey_node_up) == 0
          unless on (region, node) (covey_node_cordoned == 1 and covey_node_tasks == 0)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} in {{ $labels.region }} is down."
          description: Check the machine, its agent, and its connection to NATS.

      - alert: CoveyNodeDiskFull
        expr: max by (region, node) (covey_node_condition{condition="disk-full"}) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} in {{ $labels.region }} has a full disk, and takes no new tasks."
          description: "Run: covey describe node {{ $labels.node }} --region {{ $labels.region }}"

      - alert: CoveyNodeCloned
        expr: max by (region, node) (covey_node_condition{condition="cloned"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Two machines claim to be node {{ $labels.node }} in {{ $labels.region }}."
          description: "Run: covey describe node {{ $labels.node }} --region {{ $labels.region }}"

      - alert: CoveyAllNodesSilent
        expr: max by (region) (covey_region_condition{condition="all-silent"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "All nodes in {{ $labels.region }} went silent together."
          description: Check the network between NATS and the nodes.

      - alert: CoveyStoreLost
        expr: max by (region) (covey_region_condition{condition="other-store"}) == 1
        labels: {severity: critical}
        annotations:
          summary: "Nodes in {{ $labels.region }} belong to another store, so Redis has probably lost its data."
          description: "Run: covey status --region {{ $labels.region }}"

      - alert: CoveyControllerLeaderless
        expr: min by (region, controller) (covey_controller_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.controller }} controller in {{ $labels.region }} has no leader."
          description: Check that the controller is running, and read its log and /readyz.

      - alert: CoveyRegionUnreachable
        expr: min by (region, peer) (covey_region_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Region {{ $labels.region }} cannot reach {{ $labels.peer }}."
          description: "Run: covey get regions --region {{ $labels.region }}"

      - alert: CoveyRelayLagging
        expr: max by (region) (covey_relay_lag_commits) > 1000
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The event feed{{ with $labels.region }} in {{ . }}{{ end }} is {{ $value }} commits behind."
          description: Read the relay's log, and check that JetStream is on and has free disk space.

      - alert: CoveyApiScrapeFailing
        expr: up{job=~".*covey-api"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The API at {{ $labels.instance }} cannot be scraped."
          description: Prometheus's Targets page has the error. A 401 means a wrong token, and a 503 that the API cannot read Redis.

      - alert: CoveyApiAbsent
        # Names each region that was seen within a day. If none was, it names no region.
        expr: |
          (
            group by (region) (last_over_time(covey_controller_up{controller="status"}[1d]))
            unless group by (region) (covey_controller_up)
          )
          or group(absent_over_time(covey_controller_up{controller="status"}[1d]))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No API{{ with $labels.region }} of {{ . }}{{ end }} is being scraped, so the other alerts cannot fire."
          description: Check the API, Redis, and Prometheus's Targets page.
