# For a cluster of daemons: two pieces to paste into envoy.yaml or http.yaml.

# In the rate-limit filter's `grpc_service`, beside `envoy_grpc` and not inside it, where only xDS
# would use it. A check is retried until a leader answers, or the filter's timeout ends it.
retry_policy:
  retry_on: unavailable,connect-failure,refused-stream,reset
  num_retries: 1000
  retry_back_off: { base_interval: 0.01s, max_interval: 0.05s }

# In place of the same keys of the cluster `admctl`.
cluster:
  type: STRICT_DNS # one name may stand for all the daemons
  dns_refresh_rate: 1s
  circuit_breakers:
    thresholds:
      - { max_requests: 100000, max_pending_requests: 100000, max_retries: 100000 }
  # Only the leader is healthy. With none, Envoy tries them all.
  common_lb_config:
    healthy_panic_threshold: { value: 1 }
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
