"""Several hosts' daemons as one, on etcd. Nothing here is loaded without a [cluster] table."""
