# A training job of two pods, each a `muster join` to the server in server.yaml, with a task for
# each GPU.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  # Keep these two and --nodes equal.
  completions: 2
  parallelism: 2
  # Every pod of a failed job fails. Restarts are Muster's: see --max-restarts.
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # More than --grace plus --finalizer-timeout, with time to store the last logs.
      terminationGracePeriodSeconds: 120
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      initContainers:
        # The binary is static, so the training image needs no change.
        - name: copy-muster
          image: muster:0.2.0
          command: [cp, /usr/local/bin/muster, /run/muster/bin/]
          volumeMounts:
            - {name: bin, mountPath: /run/muster/bin}
      containers:
        - name: train
          image: your-training-image
          command:
            - /run/muster/bin/muster
            - join
            - --job=$(JOB_NAME)
            # A Job that is deleted and made again is a new run.
            - --run-id=$(JOB_UID)
            - --nodes=2
            # Without GPUs, give a number here and drop nvidia.com/gpu below.
            - --per-host=gpu
            # The first pod waits this long for the last to be scheduled and to pull its image.
            - --register-timeout=30m
            - --grace=30s
            - --finalizer=echo "ended as $MUSTER_RESULT"
            - --finalizer-timeout=60s
            - --
          args: [python, train.py]
          resources:
            # Size these for your nodes. The memory includes what /dev/shm holds.
            requests: {cpu: 32, memory: 256Gi}
            limits: {nvidia.com/gpu: 8, memory: 256Gi}
          env:
            - {name: MUSTER_TICKET, value: /run/muster/secret/ticket}
            - name: JOB_NAME
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}
            - name: JOB_UID
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']"}
          volumeMounts:
            - {name: bin, mountPath: /run/muster/bin, readOnly: true}
            - {name: ticket, mountPath: /run/muster/secret, readOnly: true}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: bin
          emptyDir: {}
        # NCCL and DataLoader workers need far more than a container's usual 64 MiB.
        - name: shared-memory
          emptyDir: {medium: Memory}
        - name: ticket
          secret: {secretName: muster-ticket}
