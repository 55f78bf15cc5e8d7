# For `promtool test rules`. Instances a and b are two copies of one region's API.
rule_files: [../../../charts/covey/files/alerts.yml]
evaluation_interval: 1m
tests:
  - name: missing replicas fire once, through the loss of a copy, and end on recovery
    interval: 1m
    input_series:
      - {series: 'covey_service_replicas_desired{instance="a",region="east",namespace="shop",service="web"}', values: 3x6 stale}
      - {series: 'covey_service_replicas_ready{instance="a",region="east",namespace="shop",service="web"}', values: 2x6 stale}
      - {series: 'covey_service_replicas_desired{instance="b",region="east",namespace="shop",service="web"}', values: 3x12}
      - {series: 'covey_service_replicas_ready{instance="b",region="east",namespace="shop",service="web"}', values: 2x10 3 3}
      - {series: 'covey_service_replicas_desired{instance="c",region="west",namespace="shop",service="web"}', values: 3x12}
      - {series: 'covey_service_replicas_ready{instance="c",region="west",namespace="shop",service="web"}', values: 3x12}
    alert_rule_test:
      - {eval_time: 4m, alertname: CoveyReplicasMissing}
      - eval_time: 5m
        alertname: CoveyReplicasMissing
        exp_alerts: &missing
          - exp_labels: {severity: critical, region: east, namespace: shop, service: web}
            exp_annotations:
              summary: shop/web in east is missing 1 of its replicas.
              description: "Run: covey why web -n shop --region east"
      - {eval_time: 8m, alertname: CoveyReplicasMissing, exp_alerts: *missing}
      - {eval_time: 11m, alertname: CoveyReplicasMissing}

  - name: a rolling update is excused only while it goes well
    interval: 1m
    input_series:
      - {series: 'covey_service_replicas_desired{region="east",namespace="shop",service="web"}', values: 3x40}
      - {series: 'covey_service_replicas_ready{region="east",namespace="shop",service="web"}', values: 2x40}
      - {series: 'covey_service_health{region="east",namespace="shop",service="web",health="progressing"}', values: 1x9 0x9 1x20}
      - {series: 'covey_deployment_state{region="east",namespace="shop",service="web",state="running"}', values: 1x29 0x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: CoveyReplicasMissing}
      - {eval_time: 15m, alertname: CoveyReplicasMissing, exp_alerts: *missing}
      - {eval_time: 29m, alertname: CoveyReplicasMissing}
      - {eval_time: 35m, alertname: CoveyReplicasMissing, exp_alerts: *missing}

  - name: a crash loop fires once
    interval: 1m
    input_series:
      - {series: 'covey_service_crash_looping_slots{instance="a",region="east",namespace="shop",service="web"}', values: 0 2 2 2 0}
      - {series: 'covey_service_crash_looping_slots{instance="b",region="east",namespace="shop",service="web"}', values: 0 2 2 2 0}
    alert_rule_test:
      - {eval_time: 2m, alertname: CoveyCrashLooping}
      - eval_time: 3m
        alertname: CoveyCrashLooping
        exp_alerts:
          - exp_labels: {severity: critical, region: east, namespace: shop, service: web}
            exp_annotations:
              summary: shop/web in east keeps crashing in 2 of its slots.
              description: "Run: covey why web -n shop --region east"
      - {eval_time: 4m, alertname: CoveyCrashLooping}

  - name: a degraded service fires unless another alert has its cause
    interval: 1m
    input_series:
      - {series: 'covey_service_health{region="east",namespace="shop",service="web",health="degraded"}', values: 1x60}
      - {series: 'covey_service_replicas_desired{region="east",namespace="shop",service="web"}', values: 3x60}
      - {series: 'covey_service_replicas_ready{region="east",namespace="shop",service="web"}', values: 3x19 2x19 3x20}
      - {series: 'covey_service_crash_looping_slots{region="east",namespace="shop",service="web"}', values: 0x39 1x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: CoveyServiceDegraded}
      - eval_time: 15m
        alertname: CoveyServiceDegraded
        exp_alerts:
          - exp_labels: {severity: warning, region: east, namespace: shop, service: web}
            exp_annotations:
              summary: shop/web in east is degraded, though its replicas are ready.
              description: "Run: covey why web -n shop --region east"
      - {eval_time: 38m, alertname: CoveyServiceDegraded}
      - {eval_time: 59m, alertname: CoveyServiceDegraded}

  - name: a job's bad run fires once, until a later run ends otherwise
    interval: 1m
    input_series:
      - {series: 'covey_job_last_run_state{instance="a",region="east",namespace="shop",job_name="report",state="failed"}', values: 0 1 0 0}
      - {series: 'covey_job_last_run_state{instance="b",region="east",namespace="shop",job_name="report",state="failed"}', values: 0 1 0 0}
      - {series: 'covey_job_last_run_state{instance="a",region="east",namespace="shop",job_name="report",state="unknown"}', values: 0 0 1 0}
    alert_rule_test:
      - eval_time: 1m
        alertname: CoveyJobFailed
        exp_alerts:
          - exp_labels: {severity: warning, region: east, namespace: shop, job_name: report}
            exp_annotations:
              summary: The last run of shop/report in east failed.
              description: "Run: covey why report -n shop --region east"
      - {eval_time: 1m, alertname: CoveyJobUnknown}
      - {eval_time: 2m, alertname: CoveyJobFailed}
      - eval_time: 2m
        alertname: CoveyJobUnknown
        exp_alerts:
          - exp_labels: {severity: warning, region: east, namespace: shop, job_name: report}
            exp_annotations:
              summary: The last run of shop/report in east may or may not have done its work.
              description: "Run: covey why report -n shop --region east"
      - {eval_time: 3m, alertname: CoveyJobUnknown}

  - name: a job is overdue when a firing is late or missed
    interval: 1m
    input_series:
      - {series: 'covey_job_next_run_timestamp_seconds{instance="a",region="east",namespace="shop",job_name="report"}', values: 600x19 9000x20}
      - {series: 'covey_job_next_run_timestamp_seconds{instance="b",region="east",namespace="shop",job_name="report"}', values: 600x19 9000x20}
      - {series: 'covey_job_last_run_state{instance="a",region="east",namespace="shop",job_name="report",state="missed"}', values: 0x19 1x9 0x10}
    alert_rule_test:
      - {eval_time: 15m, alertname: CoveyJobOverdue}
      - eval_time: 17m
        alertname: CoveyJobOverdue
        exp_alerts:
          - exp_labels: {severity: warning, region: east, namespace: shop, job_name: report, cause: late}
            exp_annotations:
              summary: shop/report in east has not run when it should have (late).
              description: "Run: covey why report -n shop --region east"
      - eval_time: 22m
        alertname: CoveyJobOverdue
        exp_alerts:
          - exp_labels: {severity: warning, region: east, namespace: shop, job_name: report, cause: missed}
            exp_annotations:
              summary: shop/report in east has not run when it should have (missed).
              description: "Run: covey why report -n shop --region east"
      - {eval_time: 31m, alertname: CoveyJobOverdue}

  - name: a job is overdue when a run is pending, or firings are skipped, for an hour
    interval: 1m
    input_series:
      - {series: 'covey_job_waiting_since_timestamp_seconds{region="east",namespace="shop",job_name="report",cause="pending"}', values: 0x64 stale}
      - {series: 'covey_job_waiting_since_timestamp_seconds{region="east",namespace="shop",job_name="report",cause="skipped"}', values: _x10 600x70}
    alert_rule_test:
      - {eval_time: 60m, alertname: CoveyJobOverdue}
      - eval_time: 62m
        alertname: CoveyJobOverdue
        exp_alerts:
          - exp_labels: {severity: warning, region: east, namespace: shop, job_name: report, cause: pending}
            exp_annotations:
              summary: shop/report in east has not run when it should have (pending).
              description: "Run: covey why report -n shop --region east"
      - {eval_time: 66m, alertname: CoveyJobOverdue}
      - eval_time: 72m
        alertname: CoveyJobOverdue
        exp_alerts:
          - exp_labels: {severity: warning, region: east, namespace: shop, job_name: report, cause: skipped}
            exp_annotations:
              summary: shop/report in east has not run when it should have (skipped).
              description: "Run: covey why report -n shop --region east"

  - name: a node that is cut off fires once
    interval: 1m
    input_series:
      - {series: 'covey_node_unreachable_peers{instance="a",region="east",node="n1"}', values: 0 2 2 2 0}
      - {series: 'covey_node_unreachable_peers{instance="b",region="east",node="n1"}', values: 0 2 2 2 0}
      - {series: 'covey_node_unreachable_peers{instance="a",region="east",node="n2"}', values: 0 1 1 1 0}
      - {series: 'covey_node_unreachable_peers{instance="a",region="east",node="n3"}', values: 0 1 1 1 0}
      - {series: 'covey_node_unreachable_peers{instance="a",region="east",node="n4"}', values: 0x4}
    alert_rule_test:
      - {eval_time: 2m, alertname: CoveyNodesUnreachable}
      - eval_time: 3m
        alertname: CoveyNodesUnreachable
        exp_alerts:
          - exp_labels: {severity: critical, region: east}
            exp_annotations:
              summary: 3 ready nodes in east cannot reach all the others.
              description: "Run: covey network check --region east"
      - {eval_time: 4m, alertname: CoveyNodesUnreachable}

  - name: a node off the mesh, and a fault, but not a fleet that has no mesh
    interval: 1m
    input_series:
      - {series: 'covey_network_condition{region="east",condition="off-mesh"}', values: 1x5 0}
      - {series: 'covey_network_condition{region="east",condition="network-fault"}', values: 1x5 0}
      - {series: 'covey_network_condition{region="east",condition="address-range"}', values: 0x6}
      - {series: 'covey_network_condition{region="west",condition="no-mesh"}', values: 1x6}
    alert_rule_test:
      - eval_time: 5m
        alertname: CoveyNodeOffMesh
        exp_alerts:
          - exp_labels: {severity: critical, region: east}
            exp_annotations:
              summary: A node in east cannot join the mesh, so its tasks cannot reach other nodes' by name.
              description: "Run: covey network check --region east"
      - eval_time: 5m
        alertname: CoveyNetworkFault
        exp_alerts:
          - exp_labels: {severity: critical, region: east, condition: network-fault}
            exp_annotations:
              summary: Part of the network in east does not work (network-fault).
              description: "Run: covey network check --region east"
      - {eval_time: 6m, alertname: CoveyNodeOffMesh}
      - {eval_time: 6m, alertname: CoveyNetworkFault}

  - name: addresses run low, but not on a node that has no subnet
    interval: 1m
    input_series:
      - {series: 'covey_network_allocations{region="east",pool="subnets",state="used"}', values: 1000x15}
      - {series: 'covey_network_allocations{region="east",pool="subnets",state="free"}', values: 24x15}
      - {series: 'covey_network_allocations{region="east",pool="services",state="used"}', values: 90x15}
      - {series: 'covey_network_allocations{region="east",pool="services",state="free"}', values: 10x15}
      - {series: 'covey_node_task_addresses{region="east",node="n1",state="used"}', values: 253x15}
      - {series: 'covey_node_task_addresses{region="east",node="n1",state="free"}', values: 0x15}
      - {series: 'covey_node_task_addresses{region="east",node="n2",state="used"}', values: 0x15}
      - {series: 'covey_node_task_addresses{region="east",node="n2",state="free"}', values: 0x15}
    alert_rule_test:
      - {eval_time: 14m, alertname: CoveyAddressesLow}
      - eval_time: 15m
        alertname: CoveyAddressesLow
        exp_alerts:
          - exp_labels: {severity: warning, region: east, pool: subnets}
            exp_annotations:
              summary: Over 90% of the addresses for subnets in east are in use.
              description: Widen the range in the allocator's settings before it runs out.
          - exp_labels: {severity: warning, region: east, node: n1}
            exp_annotations:
              summary: Over 90% of the addresses for tasks on n1 in east are in use.
              description: Widen the range in the allocator's settings before it runs out.

  - name: a full disk
    interval: 1m
    input_series:
      - {series: 'covey_node_condition{region="east",node="n1",condition="disk-full"}', values: 0 1 1 1 0}
      - {series: 'covey_node_condition{region="east",node="n1",condition="cloned"}', values: 1x4}
    alert_rule_test:
      - {eval_time: 2m, alertname: CoveyNodeDiskFull}
      - eval_time: 3m
        alertname: CoveyNodeDiskFull
        exp_alerts:
          - exp_labels: {severity: warning, region: east, node: n1}
            exp_annotations:
              summary: Node n1 in east has a full disk, and takes no new tasks.
              description: "Run: covey describe node n1 --region east"
      - {eval_time: 4m, alertname: CoveyNodeDiskFull}

  - name: a cloned node
    interval: 1m
    input_series:
      - {series: 'covey_node_condition{region="east",node="n1",condition="cloned"}', values: 0 1 1 0}
      - {series: 'covey_node_condition{region="east",node="n1",condition="disk-full"}', values: 1x3}
    alert_rule_test:
      - {eval_time: 1m, alertname: CoveyNodeCloned}
      - eval_time: 2m
        alertname: CoveyNodeCloned
        exp_alerts:
          - exp_labels: {severity: critical, region: east, node: n1}
            exp_annotations:
              summary: Two machines claim to be node n1 in east.
              description: "Run: covey describe node n1 --region east"
      - {eval_time: 3m, alertname: CoveyNodeCloned}

  - name: all nodes silent together
    interval: 1m
    input_series:
      - {series: 'covey_region_condition{region="east",condition="all-silent"}', values: 0 1 1 0}
      - {series: 'covey_region_condition{region="east",condition="other-store"}', values: 1x3}
    alert_rule_test:
      - {eval_time: 1m, alertname: CoveyAllNodesSilent}
      - eval_time: 2m
        alertname: CoveyAllNodesSilent
        exp_alerts:
          - exp_labels: {severity: critical, region: east}
            exp_annotations:
              summary: All nodes in east went silent together.
              description: Check the network between NATS and the nodes.
      - {eval_time: 3m, alertname: CoveyAllNodesSilent}

  - name: nodes of another store
    interval: 1m
    input_series:
      - {series: 'covey_region_condition{region="east",condition="other-store"}', values: 0 1 0}
      - {series: 'covey_region_condition{region="east",condition="all-silent"}', values: 1x2}
    alert_rule_test:
      - {eval_time: 0m, alertname: CoveyStoreLost}
      - eval_time: 1m
        alertname: CoveyStoreLost
        exp_alerts:
          - exp_labels: {severity: critical, region: east}
            exp_annotations:
              summary: Nodes in east belong to another store, so Redis has probably lost its data.
              description: "Run: covey status --region east"
      - {eval_time: 2m, alertname: CoveyStoreLost}

  - name: contested slots are not added up over the copies
    interval: 1m
    input_series:
      - {series: 'covey_service_contested_slots{instance="a",region="east",namespace="shop",service="db"}', values: 0 2 2 0}
      - {series: 'covey_service_contested_slots{instance="b",region="east",namespace="shop",service="db"}', values: 0 2 2 0}
    alert_rule_test:
      - {eval_time: 1m, alertname: CoveySlotContested}
      - eval_time: 2m
        alertname: CoveySlotContested
        exp_alerts:
          - exp_labels: {severity: warning, region: east, namespace: shop, service: db}
            exp_annotations:
              summary: shop/db in east may be running twice in 2 of its slots.
              description: Bring the silent node back, or make sure that it is off and then delete it.
      - {eval_time: 3m, alertname: CoveySlotContested}

  - name: a rollout is stuck when it does not move, not when it is long
    interval: 1m
    input_series:
      - {series: 'covey_deployment_progress_timestamp_seconds{instance="a",region="east",namespace="shop",service="web",waiting_for="promotion"}', values: 0x65 stale}
      - {series: 'covey_deployment_progress_timestamp_seconds{instance="b",region="east",namespace="shop",service="web",waiting_for="promotion"}', values: 0x65 stale}
      - {series: 'covey_deployment_progress_timestamp_seconds{instance="a",region="east",namespace="shop",service="big",waiting_for="tasks"}', values: 0+60x70}
    alert_rule_test:
      - {eval_time: 60m, alertname: CoveyRolloutStuck}
      - eval_time: 62m
        alertname: CoveyRolloutStuck
        exp_alerts:
          - exp_labels: {severity: warning, region: east, namespace: shop, service: web, waiting_for: promotion}
            exp_annotations:
              summary: The rollout of shop/web in east has waited over an hour for promotion.
              description: "Run: covey rollout status web -n shop --region east"
      - {eval_time: 66m, alertname: CoveyRolloutStuck}

  - name: a failure that was rolled back fires for an hour, and one that halted goes on
    interval: 1m
    input_series:
      - {series: 'covey_deployment_state{instance="a",region="east",namespace="shop",service="halted",state="failed"}', values: 0 1x70}
      - {series: 'covey_deployment_state{instance="b",region="east",namespace="shop",service="halted",state="failed"}', values: 0 1x70}
      - {series: 'covey_deployment_failure_timestamp_seconds{instance="a",region="east",namespace="shop",service="halted"}', values: _ 60x70}
      - {series: 'covey_deployment_state{instance="a",region="east",namespace="shop",service="restored",state="failed"}', values: 0x71}
      - {series: 'covey_deployment_failure_timestamp_seconds{instance="a",region="east",namespace="shop",service="restored"}', values: _ 60x70}
      - {series: 'covey_deployment_failure_timestamp_seconds{instance="b",region="east",namespace="shop",service="restored"}', values: _ 60x70}
    alert_rule_test:
      - {eval_time: 0m, alertname: CoveyRolloutFailed}
      - eval_time: 1m
        alertname: CoveyRolloutFailed
        exp_alerts:
          - &halted
            exp_labels: {severity: warning, region: east, namespace: shop, service: halted}
            exp_annotations:
              summary: A rollout of shop/halted in east failed.
              description: "Run: covey get deployments --service halted -n shop --region east"
          - exp_labels: {severity: warning, region: east, namespace: shop, service: restored}
            exp_annotations:
              summary: A rollout of shop/restored in east failed.
              description: "Run: covey get deployments --service restored -n shop --region east"
      - {eval_time: 62m, alertname: CoveyRolloutFailed, exp_alerts: [*halted]}

  - name: a node that is down fires unless it is both cordoned and empty
    interval: 1m
    input_series:
      - {series: 'covey_node_up{instance="a",region="east",node="busy"}', values: 0x3 1}
      - {series: 'covey_node_up{instance="b",region="east",node="busy"}', values: 0x3 1}
      - {series: 'covey_node_cordoned{instance="a",region="east",node="busy"}', values: 1x4}
      - {series: 'covey_node_tasks{instance="a",region="east",node="busy"}', values: 4x4}
      - {series: 'covey_node_up{instance="a",region="east",node="idle"}', values: 0x3 1}
      - {series: 'covey_node_cordoned{instance="a",region="east",node="idle"}', values: 0x4}
      - {series: 'covey_node_tasks{instance="a",region="east",node="idle"}', values: 0x4}
      - {series: 'covey_node_up{instance="a",region="east",node="drained"}', values: 0x4}
      - {series: 'covey_node_cordoned{instance="a",region="east",node="drained"}', values: 1x4}
      - {series: 'covey_node_tasks{instance="a",region="east",node="drained"}', values: 0x4}
    alert_rule_test:
      - {eval_time: 1m, alertname: CoveyNodeDown}
      - eval_time: 2m
        alertname: CoveyNodeDown
        exp_alerts:
          - exp_labels: {severity: warning, region: east, node: busy}
            exp_annotations:
              summary: Node busy in east is down.
              description: &check_node Check the machine, its agent, and its connection to NATS.
          - exp_labels: {severity: warning, region: east, node: idle}
            exp_annotations: {summary: Node idle in east is down., description: *check_node}
      - {eval_time: 4m, alertname: CoveyNodeDown}

  - name: a failover is quiet, and a controller with no leader is not
    interval: 1m
    input_series:
      - {series: 'covey_controller_up{instance="a",region="east",controller="scheduler"}', values: 1 0 1 0 0}
      - {series: 'covey_controller_up{instance="b",region="east",controller="scheduler"}', values: 1 0 1 0 0}
      - {series: 'covey_controller_up{instance="a",region="east",controller="status"}', values: 1x4}
    alert_rule_test:
      - {eval_time: 1m, alertname: CoveyControllerLeaderless}
      - eval_time: 4m
        alertname: CoveyControllerLeaderless
        exp_alerts:
          - exp_labels: {severity: critical, region: east, controller: scheduler}
            exp_annotations:
              summary: The scheduler controller in east has no leader.
              description: Check that the controller is running, and read its log and /readyz.

  - name: an unreachable region
    interval: 1m
    input_series:
      - {series: 'covey_region_up{instance="a",region="east",peer="west"}', values: 0x5 1}
      - {series: 'covey_region_up{instance="b",region="east",peer="west"}', values: 0x5 1}
      - {series: 'covey_region_up{instance="a",region="east",peer="south"}', values: 1x6}
    alert_rule_test:
      - {eval_time: 4m, alertname: CoveyRegionUnreachable}
      - eval_time: 5m
        alertname: CoveyRegionUnreachable
        exp_alerts:
          - exp_labels: {severity: warning, region: east, peer: west}
            exp_annotations:
              summary: Region east cannot reach west.
              description: "Run: covey get regions --region east"
      - {eval_time: 6m, alertname: CoveyRegionUnreachable}

  - name: a standby relay hides no lag, and a burst is quiet
    interval: 1m
    input_series:
      - {series: 'covey_relay_lag_commits{instance="leader",region="east"}', values: 5000 0 2000x2 3}
      - {series: 'covey_relay_lag_commits{instance="standby",region="east"}', values: 0x5}
    alert_rule_test:
      - {eval_time: 3m, alertname: CoveyRelayLagging}
      - eval_time: 4m
        alertname: CoveyRelayLagging
        exp_alerts:
          - exp_labels: {severity: warning, region: east}
            exp_annotations:
              summary: The event feed in east is 2000 commits behind.
              description: Read the relay's log, and check that JetStream is on and has free disk space.
      - {eval_time: 5m, alertname: CoveyRelayLagging}

  - name: one copy that fails is a warning, and a region with none is absent
    interval: 1m
    input_series:
      - {series: 'up{job="covey-api",instance="a"}', values: 1 0x20}
      - {series: 'up{job="covey-api",instance="b"}', values: 1x9 stale}
      - {series: 'up{job="other",instance="z"}', values: 0x20}
      - {series: 'covey_controller_up{instance="a",region="east",controller="status"}', values: 1 stale}
      - {series: 'covey_controller_up{instance="b",region="east",controller="status"}', values: 1x9 stale}
      - {series: 'covey_controller_up{instance="c",region="west",controller="status"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: CoveyApiScrapeFailing}
      - eval_time: 6m
        alertname: CoveyApiScrapeFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: covey-api, instance: a}
            exp_annotations:
              summary: The API at a cannot be scraped.
              description: Prometheus's Targets page has the error. A 401 means a wrong token, and a 503 that the API cannot read Redis.
      - {eval_time: 11m, alertname: CoveyApiAbsent}
      - eval_time: 20m
        alertname: CoveyApiAbsent
        exp_alerts:
          - exp_labels: {severity: critical, region: east}
            exp_annotations:
              summary: No API of east is being scraped, so the other alerts cannot fire.
              description: &check_api Check the API, Redis, and Prometheus's Targets page.

  - name: an API that was never scraped is absent
    interval: 1m
    alert_rule_test:
      - eval_time: 2m
        alertname: CoveyApiAbsent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No API is being scraped, so the other alerts cannot fire.
              description: *check_api
