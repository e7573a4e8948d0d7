# Build an image that has query-server on its PATH, and provide the claim "databases".
# The autoscaler needs weft_pressure as a pod metric, for example from Prometheus and its adapter.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: query-server
spec:
  selector:
    matchLabels: {app: query-server}
  template:
    metadata:
      labels: {app: query-server}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8081"
        prometheus.io/path: /metrics
    spec:
      containers:
        - name: query-server
          image: query-server:0.1.0
          command: [query-server]
          args: ["--listen", "0.0.0.0:8081", "--databases", "/databases", "--memory", "256"]
          ports:
            - {name: http, containerPort: 8081}
          # The CPU limit sets the number of carriers.
          resources:
            limits: {cpu: "2", memory: 512Mi}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          # Not /readyz: an overloaded pod must not be restarted.
          livenessProbe:
            httpGet: {path: /databases, port: http}
          lifecycle:
            # Gives the Service time to stop sending connections before the listener closes.
            preStop:
              exec: {command: [sleep, "5"]}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
          volumeMounts:
            - {name: databases, mountPath: /databases, readOnly: true}
            - {name: sorting, mountPath: /tmp}
      volumes:
        - name: databases
          persistentVolumeClaim: {claimName: databases, readOnly: true}
        - name: sorting
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: query-server
spec:
  selector: {app: query-server}
  ports:
    - {port: 80, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: query-server
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: query-server}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    # Well below 1, so that pods are added before any refuses work or turns unready.
    - type: Pods
      pods:
        metric: {name: weft_pressure}
        target: {type: AverageValue, averageValue: 250m}
    # Pressure stays near zero until queries queue, and alone would scale in too far.
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 80}
