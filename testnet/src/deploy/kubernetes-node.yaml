---
apiVersion: v1
kind: Service
metadata:
  name: @NAME@
spec:
  clusterIP: None
  # No node is ready before the chain runs, and the chain needs them to find each other.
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
          readinessProbe:
            httpGet: { path: /health, port: rpc }
          # A halted chain fails /health on every node, and restarting them would not help.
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
