# One server with its embedded engine. Push the image to your registry, name it below, and first run:
#   kubectl create secret generic spanledger --from-literal=SPANLEDGER_ADMIN_PASSWORD='a long password'
apiVersion: v1
kind: Service
metadata:
  name: spanledger
spec:
  selector:
    app.kubernetes.io/name: spanledger
  ports:
    - { name: http, port: 4318, targetPort: http }
    - { name: grpc, port: 4317, targetPort: grpc, appProtocol: kubernetes.io/h2c }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: spanledger
spec:
  # Each replica would have a database of its own. For more, set SPANLEDGER_CLICKHOUSE_URL in the secret.
  replicas: 1
  serviceName: spanledger
  selector:
    matchLabels:
      app.kubernetes.io/name: spanledger
  template:
    metadata:
      labels:
        app.kubernetes.io/name: spanledger
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: spanledger
          image: registry.example.com/spanledger:0.1.0
          env:
            # The volume's own folder belongs to root, and the server wants one that is its alone.
            - { name: SPANLEDGER_DATA_DIR, value: /data/spanledger }
          envFrom:
            - secretRef: { name: spanledger }
          ports:
            - { name: http, containerPort: 4318 }
            - { name: grpc, containerPort: 4317 }
          # An upgrade migrates the data before the server listens.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            failureThreshold: 360
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 50Gi }
