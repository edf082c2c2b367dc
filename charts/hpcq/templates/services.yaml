# Only the leader knows the queue. It puts this label on its own pod.
apiVersion: v1
kind: Service
metadata:
  name: hpcq-queue
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "hpcq.controllerSelector" . | nindent 4 }}
    hpcq.io/leader: "true"
  ports:
    - {name: http, port: 80, targetPort: queue}
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: v1
kind: Service
metadata:
  name: hpcq-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
    app.kubernetes.io/component: controller
spec:
  # A replica that cannot reach the API server has the most to tell.
  publishNotReadyAddresses: true
  selector:
    {{- include "hpcq.controllerSelector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
