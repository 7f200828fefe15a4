# Needs Kubernetes 1.29 or later, a ReadWriteMany claim `armor-data` that holds the input, and a secret `armor-keys`:
#   kubectl create secret generic armor-keys --from-file=OPENAI_API_KEY --from-file=GEMINI_API_KEY
apiVersion: batch/v1
kind: Job
metadata:
  name: armor
spec:
  completionMode: Indexed
  completions: 8 # the N of --shard auto/N
  parallelism: 8
  backoffLimitPerIndex: 6
  # A replacement would find the shard's folder locked while the old pod winds down.
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      - action: Ignore # preemption and eviction use up no retries
        onPodConditions: [{ type: DisruptionTarget, status: "True" }]
      - action: FailJob # bad input or configuration, which all shards share
        onExitCodes: { containerName: armor, operator: In, values: [2] }
      - action: FailIndex # finished with failed rows (without --allow-failures), or out of budget
        onExitCodes: { containerName: armor, operator: In, values: [3, 4] }
      - action: Count # a signal, an outage or a failed copy: a retry resumes
        onExitCodes: { containerName: armor, operator: In, values: [75] }
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false # a Service named armor would set ARMOR_PORT
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: armor
          image: armor-async # as you pushed it
          args: [run, /data/queries.jsonl, --out, /data/run, --shard, auto/8, --allow-failures]
          env:
            - { name: OPENAI_API_KEY_FILE, value: /keys/OPENAI_API_KEY }
            - { name: GEMINI_API_KEY_FILE, value: /keys/GEMINI_API_KEY }
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: keys, mountPath: /keys, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: data, persistentVolumeClaim: { claimName: armor-data } }
        - { name: keys, secret: { secretName: armor-keys } }
        - { name: tmp, emptyDir: {} }
