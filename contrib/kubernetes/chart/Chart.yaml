apiVersion: v2
name: quietus
description: Explains OOM kills, warns before them, and ends pods that are stuck Terminating
type: application
version: 0.2.0
appVersion: 0.2.0
