{{/* It leaves room for the longest service's name within 63 characters. */}}
{{- define "tarn.name" -}}
{{- ternary .Release.Name (printf "%s-tarn" .Release.Name) (contains "tarn" .Release.Name) | trunc 51 | trimSuffix "-" -}}
{{- end }}

{{/* These take a list: the root, and a service's name. */}}
{{- define "tarn.selector" -}}
app.kubernetes.io/name: tarn
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "tarn.metadata" -}}
{{- $root := first . -}}
name: {{ include "tarn.name" $root }}-{{ last . }}
labels:
  {{- include "tarn.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end }}
