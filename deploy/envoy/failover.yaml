# For a cluster of daemons: two pieces to paste into envoy.yaml or http.yaml.

# In place of the rate-limit filter's. A check is retried until a leader answers, or for about a
# second, not counting any tries that a hung daemon holds.
retry_policy:
  retry_on: unavailable,connect-failure,refused-stream,reset
  num_retries: 40
  retry_back_off: { base_interval: 0.01s, max_interval: 0.05s }

# In place of the same keys of both clusters, `admctl` and `admctl-logs`.
cluster:
  type: STRICT_DNS # one name may stand for all the daemons
  dns_refresh_rate: 1s
  # Only the leader is healthy. With none, Envoy tries them all.
  common_lb_config:
    healthy_panic_threshold: { value: 1 }
    update_merge_window: 0s # or the workers hear of a change up to a second late
  health_checks:
    - grpc_health_check: {}
      interval: 0.1s
      no_traffic_interval: 0.1s
      timeout: 1s
      healthy_threshold: 1
      unhealthy_threshold: 1
  load_assignment:
    cluster_name: admctl
    endpoints:
      - lb_endpoints:
          - endpoint:
              address:
                socket_address: { address: admctl-1, port_value: 50051 }
          - endpoint:
              address:
                socket_address: { address: admctl-2, port_value: 50051 }
