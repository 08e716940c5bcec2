---
apiVersion: v1
kind: Service
metadata:
  name: @NAME@
spec:
  clusterIP: None
  # Peers may dial a node as soon as it has an address.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: sherd, app.kubernetes.io/instance: @NAME@ }
  ports:
    - { name: peers, port: @PEER_PORT@ }
    - { name: rpc, port: @RPC_PORT@ }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: @NAME@
spec:
  # Never more: a key that runs twice votes twice.
  replicas: 1
  # The default would wait for a broken pod to become ready before it replaced it.
  podManagementPolicy: Parallel
  serviceName: @NAME@
  selector:
    matchLabels: { app.kubernetes.io/name: sherd, app.kubernetes.io/instance: @NAME@ }
  template:
    metadata:
      labels: { app.kubernetes.io/name: sherd, app.kubernetes.io/instance: @NAME@ }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: sherd
          image: "@IMAGE@"
          args: @FLAGS@
          ports:
            - { name: peers, containerPort: @PEER_PORT@ }
            - { name: rpc, containerPort: @RPC_PORT@ }
          resources:
            requests: { cpu: 500m, memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # A halted chain fails /health on every node. Restarts would not help, and a rollout that might must not wait.
          readinessProbe:
            tcpSocket: { port: rpc }
          livenessProbe:
            tcpSocket: { port: rpc }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: genesis, mountPath: /etc/sherd, readOnly: true }
            - { name: keys, mountPath: /run/keys, readOnly: true }
      volumes:
        - name: genesis
          configMap: { name: sherd-genesis }
        - name: keys
          secret: { secretName: @NAME@-keys, defaultMode: 288 } # 0440
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
