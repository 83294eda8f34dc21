# A standing Muster server. docs/schedulers.md says how to fill the Secret with its ticket.
apiVersion: v1
kind: Secret
metadata:
  name: muster-ticket
---
apiVersion: v1
kind: Service
metadata:
  name: muster
spec:
  selector:
    app.kubernetes.io/name: muster
  ports:
    - {name: grpc, port: 7000, targetPort: grpc}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: muster
spec:
  # One server owns a state directory. Running jobs outlive its restart.
  replicas: 1
  serviceName: muster
  selector:
    matchLabels:
      app.kubernetes.io/name: muster
  template:
    metadata:
      labels:
        app.kubernetes.io/name: muster
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        # Otherwise every start would open the private files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          # Built from deploy/Dockerfile, and pushed where your cluster finds it.
          image: muster:0.2.0
          args: [serve, --listen, ":7000", --advertise, "muster.$(NAMESPACE).svc:7000"]
          env:
            - {name: MUSTER_STATE_DIR, value: /var/lib/muster/state}
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: grpc, containerPort: 7000}
          # The kubelet's gRPC probe cannot speak TLS.
          readinessProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 2
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/muster}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        # Nearly all of it is the jobs' logs.
        resources:
          requests: {storage: 50Gi}
