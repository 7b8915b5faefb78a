# For a cluster of daemons: two pieces to paste into envoy.yaml or http.yaml.

# In place of the rate-limit filter's. A check is retried until a leader answers, or for about a
# second. One that a hung daemon has held is not retried. One stalled TLS handshake (0.7 s) and all
# the retries must fit in two seconds.
retry_policy:
  retry_on: unavailable,connect-failure,refused-stream,reset-before-request
  num_retries: 36
  retry_back_off: { base_interval: 0.01s, max_interval: 0.05s }

# In place of the clusters `admctl` and `admctl-logs`.
clusters:
  # Checks go to the leader. With none they go to any daemon that answers, to be retried until it
  # leads, or else to one that is slow to answer. With none of those, they fail open at once.
  - name: admctl
    lb_policy: CLUSTER_PROVIDED
    cluster_type:
      name: envoy.clusters.aggregate
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.clusters.aggregate.v3.ClusterConfig
        clusters: [admctl-leader, admctl-alive, admctl-slow]
    # A check that overflows these counts as a failure, and its flow passes unchecked.
    circuit_breakers: &high
      thresholds:
        - { max_requests: 100000, max_pending_requests: 100000, max_retries: 100000 }
    common_lb_config: &only_the_healthy
      healthy_panic_threshold: { value: 0 }
      update_merge_window: 0s # or the workers hear of a change up to a second late

  - name: admctl-leader
    type: STRICT_DNS # one name may stand for all the daemons
    dns_refresh_rate: 1s
    # By then a hung daemon has failed its health check, so the retry goes elsewhere.
    connect_timeout: 0.7s
    load_assignment: &daemons
      cluster_name: admctl
      policy: { overprovisioning_factor: 10000 } # one healthy daemon takes every check
      endpoints:
        - lb_endpoints:
            - endpoint:
                address:
                  socket_address: { address: admctl-1, port_value: 50051 }
            - endpoint:
                address:
                  socket_address: { address: admctl-2, port_value: 50051 }
    circuit_breakers: *high
    common_lb_config: *only_the_healthy
    # A hung daemon misses a ping, which ends the checks under way.
    typed_extension_protocol_options: &pings
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config:
          http2_protocol_options:
            connection_keepalive: { interval: 0.25s, timeout: 1.4s }
    health_checks:
      - grpc_health_check: {}
        interval: 0.1s
        no_traffic_interval: 0.1s
        timeout: 0.5s
        healthy_threshold: 1
        unhealthy_threshold: 1

  - name: admctl-alive
    type: STRICT_DNS
    dns_refresh_rate: 1s
    connect_timeout: 0.7s
    load_assignment: *daemons
    circuit_breakers: *high
    common_lb_config: *only_the_healthy
    typed_extension_protocol_options: *pings
    health_checks:
      - grpc_health_check: { service_name: liveness }
        interval: 0.1s
        no_traffic_interval: 0.1s
        timeout: 0.5s
        healthy_threshold: 1
        unhealthy_threshold: 1

  - name: admctl-slow
    type: STRICT_DNS
    dns_refresh_rate: 1s
    connect_timeout: 0.7s
    load_assignment: *daemons
    circuit_breakers: *high
    common_lb_config: *only_the_healthy
    typed_extension_protocol_options: *pings
    health_checks:
      - grpc_health_check: { service_name: liveness }
        interval: 0.1s
        no_traffic_interval: 0.1s
        timeout: 0.55s
        healthy_threshold: 1
        unhealthy_threshold: 2 # a daemon that is taking over may miss one

  # Reports go only to the leader. They must leave one that hangs, or its successor hears none.
  - name: admctl-logs
    type: STRICT_DNS
    dns_refresh_rate: 1s
    connect_timeout: 1s
    load_assignment: *daemons
    common_lb_config: *only_the_healthy
    close_connections_on_host_health_failure: true
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config:
          http2_protocol_options:
            # Pings tell the daemon that Envoy is running, and so ought to be reporting.
            connection_keepalive: { interval: 1s, timeout: 86400s }
    health_checks:
      - grpc_health_check: {}
        interval: 0.1s
        no_traffic_interval: 0.1s
        timeout: 1s
        healthy_threshold: 1
        unhealthy_threshold: 1
