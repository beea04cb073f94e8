# Two nodes and two workers, on a Postgres and a NATS that you run. docs/deployment.md names the
# two Secrets and the two images that this needs.
apiVersion: v1
kind: Service
metadata:
  name: tickwheel-api
spec:
  selector: { app: tickwheel-node }
  ports: [{ name: http, port: 8080, targetPort: http }]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tickwheel-node
spec:
  replicas: 2
  selector:
    matchLabels: { app: tickwheel-node }
  template:
    metadata:
      labels: { app: tickwheel-node }
    spec:
      terminationGracePeriodSeconds: 35
      # A Service called `tickwheel` would set TICKWHEEL_PORT to its own URL.
      enableServiceLinks: false
      containers:
        - name: node
          image: registry.example.com/tickwheel:1
          command: [tickwheel, serve, --host, 0.0.0.0, --port, "8080"]
          envFrom: [{ secretRef: { name: tickwheel-node } }]
          ports: [{ name: http, containerPort: 8080 }]
          resources:
            requests: { cpu: "1", memory: 256Mi }
          # A migration may take minutes.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tickwheel-worker
spec:
  replicas: 2
  selector:
    matchLabels: { app: tickwheel-worker }
  template:
    metadata:
      labels: { app: tickwheel-worker }
    spec:
      terminationGracePeriodSeconds: 35
      enableServiceLinks: false
      # The pod's own first process then reaps what a killed task leaves.
      shareProcessNamespace: true
      containers:
        - name: worker
          image: registry.example.com/app:1
          command: [tickwheel, worker, "tasks:worker", --host, 0.0.0.0, --health-port, "8081"]
          env: [{ name: TICKWHEEL_URL, value: "http://tickwheel-api:8080" }]
          envFrom: [{ secretRef: { name: tickwheel-worker } }]
          ports: [{ name: health, containerPort: 8081 }]
          resources:
            requests: { cpu: "1", memory: 256Mi }
          livenessProbe:
            httpGet: { path: /healthz, port: health }
            initialDelaySeconds: 10
            timeoutSeconds: 5
          # A rollout goes on only once the new workers can take fires.
          readinessProbe:
            httpGet: { path: /readyz, port: health }
            timeoutSeconds: 5
