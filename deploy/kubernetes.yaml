# An application with atomgate as a native sidecar (Kubernetes 1.29 or later).
# Set the two images and upstream.url.
apiVersion: v1
kind: ConfigMap
metadata:
  name: atomgate
data:
  atomgate.yaml: |
    listen: 127.0.0.1:6380   # only this pod can connect
    admin: 0.0.0.0:9380      # for probes and Prometheus; no status page off loopback
    # For cluster clients, add drop_in: true and shard_ports: 7001-7016, and point them at port 7001.
    upstream:
      url: redis://redis:6379
    quotas:
      spins: {limit: 5, window: 24h}
    limits:
      # limits.memory is 80% of the limit below, and one request may go past it.
      max_request: 16MiB
      # If atomgate is moved to containers, it is stopped with the application: then add drain_delay: 20s.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  replicas: 2
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9380"
    spec:
      # Covers the application's shutdown and then the sidecar's: limits.drain + 1s.
      terminationGracePeriodSeconds: 30
      initContainers:
        - name: atomgate
          image: atomgate:dev
          # This makes it a sidecar: it starts before the application and stops after it.
          restartPolicy: Always
          args: [--config, /etc/atomgate/atomgate.yaml]
          env:
            - name: ATOMGATE_UPSTREAM_PASSWORD
              valueFrom:
                secretKeyRef: {name: redis, key: password, optional: true}
          ports:
            - {name: atomgate-admin, containerPort: 9380}
          # Not /readyz: an outage of Redis must not hold the application back or restart the sidecar.
          startupProbe:
            httpGet: {path: /healthz, port: 9380}
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: 9380}
            timeoutSeconds: 5
          # Takes the whole pod out of its Services. Remove it if the application is of use without Redis.
          readinessProbe:
            httpGet: {path: /readyz, port: 9380}
            periodSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            # No subPath: such a mount never sees a changed ConfigMap.
            - {name: atomgate, mountPath: /etc/atomgate, readOnly: true}
      containers:
        - name: app
          image: app:dev
          env:
            - {name: ATOMGATE_URL, value: "redis://127.0.0.1:6380"}
      volumes:
        - name: atomgate
          configMap: {name: atomgate}
