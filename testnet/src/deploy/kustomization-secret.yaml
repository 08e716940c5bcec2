  - name: @NAME@-keys
    files: [keys/@NAME@/identity.json, keys/@NAME@/reward.key]
