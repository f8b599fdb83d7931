# For Kubernetes 1.30 or later. Set the image in its three places, and STACKRING_STORE.
apiVersion: v1
kind: Namespace
metadata:
  name: stackring
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: stackring
  namespace: stackring
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stackring
rules:
  - apiGroups: [""]
    resources: [pods, namespaces]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stackring
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: stackring
subjects:
  - kind: ServiceAccount
    name: stackring
    namespace: stackring
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: stackring
  namespace: stackring
data:
  collector.yaml: |
    receivers:
      stackring:
        socket: /run/stackring/socket
        targets:
          - all: true
    processors:
      k8s_attributes:
        filter:
          node_from_env_var: NODE_NAME
        wait_for_metadata: true
        pod_association:
          - sources:
              - from: resource_attribute
                name: k8s.pod.uid
        extract:
          metadata: [k8s.namespace.name, k8s.pod.name, k8s.deployment.name, k8s.node.name, k8s.container.name]
    exporters:
      otlp_grpc:
        endpoint: ${env:STACKRING_STORE}
        tls:
          insecure: ${env:STACKRING_INSECURE:-false}
        retry_on_failure:
          max_elapsed_time: 0
        sending_queue:
          storage: file_storage
          sizer: bytes
          queue_size: 268435456
    extensions:
      file_storage:
        directory: /var/lib/stackring
    service:
      extensions: [file_storage]
      telemetry:
        metrics:
          readers:
            - pull: {exporter: {prometheus: {host: "${env:POD_IP}", port: 8898}}}
      pipelines:
        profiles:
          receivers: [stackring]
          processors: [k8s_attributes]
          exporters: [otlp_grpc]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: stackring
  namespace: stackring
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: stackring
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stackring
    spec:
      serviceAccountName: stackring
      hostPID: true
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # The queue is on the node, so that it outlives the pod.
        - name: own-queue
          image: stackring
          command: [chown, "10001", /var/lib/stackring]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [CHOWN]
          volumeMounts:
            - {name: queue, mountPath: /var/lib/stackring}
        # As a sidecar it stops after the sampler, and so reads the end of its stream.
        - name: collector
          image: stackring
          restartPolicy: Always
          env:
            - {name: STACKRING_STORE, value: "profiles.example:4317"}
            - {name: GOMEMLIMIT, value: 200MiB}
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
          ports:
            - {name: metrics, containerPort: 8898}
          resources:
            requests: {cpu: 10m, memory: 128Mi}
            limits: {memory: 768Mi}
          securityContext:
            runAsUser: 10001
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: socket, mountPath: /run/stackring, readOnly: true}
            - {name: queue, mountPath: /var/lib/stackring}
            - {name: config, mountPath: /etc/stackring, readOnly: true}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      containers:
        - name: sampler
          image: stackring
          command: [stackring, serve, --socket, /run/stackring/socket, --owner, "10001", --max-memory, 512M]
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            limits: {memory: 640Mi}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYSLOG, SYS_NICE, CHOWN]
            # The usual policies keep a container from reading other processes.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            - {name: socket, mountPath: /run/stackring}
      volumes:
        - name: socket
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        - name: queue
          hostPath: {path: /var/lib/stackring, type: DirectoryOrCreate}
        - name: config
          configMap: {name: stackring}
        # Only the Collector gets this.
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap:
                  name: kube-root-ca.crt
                  items: [{key: ca.crt, path: ca.crt}]
