{{- with .Values.ingress }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "atoll.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "atoll.labels" $ | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
    - hosts: [{{ .host | quote }}]
      secretName: {{ .tlsSecret | quote }}
  {{- end }}
  rules:
    - host: {{ .host | quote }}
      http:
        paths:
          - path: {{ ternary "/events" "/" .eventsOnly }}
            pathType: {{ ternary "Exact" "Prefix" .eventsOnly }}
            backend:
              service:
                name: {{ include "atoll.name" $ }}
                port: {name: http}
          {{- if and .identity .eventsOnly }}
          {{- range list "openid-configuration" "jwks.json" }}
          - path: /.well-known/{{ . }}
            {{- /* Some controllers refuse a dot in an Exact path. */}}
            pathType: ImplementationSpecific
            backend:
              service:
                name: {{ include "atoll.name" $ }}
                port: {name: http}
          {{- end }}
          {{- end }}
{{- end }}
{{- end }}
