apiVersion: v2
name: tarn
description: An Apache Iceberg lakehouse with Git-like branches, on your own etcd and S3
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
