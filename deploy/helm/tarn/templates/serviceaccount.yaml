apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "tarn.name" . }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
