# A TCP proxy under admission control: envoy -c envoy.yaml, beside admctl with admctl.toml.
# Clients connect to port 10000 or 10001, and the backend is at 127.0.0.1:8080.

static_resources:
  listeners:
    - name: guarded
      address:
        socket_address: { address: 127.0.0.1, port_value: 10000 }
      additional_addresses:
        - address:
            socket_address: { address: 127.0.0.1, port_value: 10001 }
      filter_chains:
        - filters:
            # Drops a caller that closes, having sent nothing, before it reaches the backend.
            # This runs once, at the first bytes or at the close. The condition, in CEL, is
            # `request.size == 0 && !has(upstream.address)`.
            - name: envoy.filters.network.rbac
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.rbac.v3.RBAC
                stat_prefix: left
                rules:
                  action: DENY
                  policies:
                    left:
                      permissions: [{ any: true }]
                      principals: [{ any: true }]
                      condition:
                        call_expr:
                          function: _&&_
                          args:
                            - call_expr:
                                function: _==_
                                args:
                                  - select_expr: { operand: { ident_expr: { name: request } }, field: size }
                                  - const_expr: { int64_value: 0 }
                            - call_expr:
                                function: "!_"
                                args:
                                  - select_expr: { operand: { ident_expr: { name: upstream } }, field: address, test_only: true }

            # Admission. The backend sees a connection only once it is admitted.
            - name: envoy.filters.network.ratelimit
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.ratelimit.v3.RateLimit
                stat_prefix: admctl
                domain: backend # the pool
                descriptors:
                  - entries:
                      - { key: source, value: "%DOWNSTREAM_REMOTE_ADDRESS%" }
                      - { key: destination, value: "%DOWNSTREAM_LOCAL_ADDRESS%" }
                      - { key: start_us, value: "%START_TIME(%s%6f)%" }
                      - { key: hold, value: "true" } # its slot is freed if Envoy dies
                      - { key: wait_seconds, value: "60" } # at most; a class's max_wait_seconds decides
                timeout: 62s # longer than the wait; pings notice a hung daemon
                failure_mode_deny: false # fail open while admctl is down
                rate_limit_service:
                  transport_api_version: V3
                  grpc_service:
                    envoy_grpc: { cluster_name: admctl }
                    initial_metadata: # or Envoy cuts each try short, at max_interval
                      - { key: x-envoy-upstream-rq-per-try-timeout-ms, value: "0" }
                    retry_policy: # a waiting flow asks again when a standby takes over
                      retry_on: unavailable,refused-stream,reset
                      num_retries: 5
                      retry_back_off: { base_interval: 0.01s, max_interval: 0.02s }

            - name: envoy.filters.network.tcp_proxy
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
                stat_prefix: backend
                cluster: backend
                max_early_data_bytes: 1048576 # read during the wait, and so notice a hang-up
                # Releases and renewals. A flow with `hold` that goes unreported for 8 s is over.
                access_log_options:
                  access_log_flush_interval: 5s
                access_log:
                  - name: envoy.access_loggers.tcp_grpc
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.grpc.v3.TcpGrpcAccessLogConfig
                      common_config:
                        log_name: backend # the pool
                        buffer_flush_interval: 0.01s # a closed connection holds its slot until then
                        custom_tags:
                          - { tag: hold, literal: { value: "true" } }
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc: { cluster_name: admctl-logs }

  clusters:
    - name: backend
      connect_timeout: 5s
      # Raised, since by default Envoy fails the 1,025th connection whatever its class.
      circuit_breakers:
        thresholds:
          - { max_connections: 1000000, max_pending_requests: 1000000 }
      load_assignment:
        cluster_name: backend
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: 8080 }

    # The daemon, for reports. These have a connection of their own, which outlasts a hang.
    - name: admctl-logs
      connect_timeout: 1s
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options:
              # Pings tell the daemon that Envoy is running, and so ought to be reporting.
              connection_keepalive: { interval: 1s, timeout: 86400s }
      load_assignment: &daemon
        cluster_name: admctl
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: 50051 }

    # The daemon, for checks.
    - name: admctl
      connect_timeout: 1s
      load_assignment: *daemon
      # A check that overflows these counts as a failure, and its flow passes unchecked.
      circuit_breakers:
        thresholds:
          - { max_requests: 100000, max_pending_requests: 100000, max_retries: 100000 }
      # A hung daemon misses a ping, which ends the checks under way. By then it has failed its
      # health check too, so they are not retried, and new ones fail at once.
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options:
              connection_keepalive: { interval: 0.25s, timeout: 1.4s }
      health_checks:
        - grpc_health_check: { service_name: liveness }
          interval: 0.1s
          no_traffic_interval: 0.1s
          timeout: 0.55s
          healthy_threshold: 1
          unhealthy_threshold: 2
      common_lb_config:
        healthy_panic_threshold: { value: 0 }
        update_merge_window: 0s # or the workers hear of a change up to a second late
