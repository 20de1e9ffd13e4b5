apiVersion: v2
name: yunikorn
description: A stand-in for YuniKorn's chart in the migration test. It has the names and hooks, and runs nothing.
version: 0.0.1
