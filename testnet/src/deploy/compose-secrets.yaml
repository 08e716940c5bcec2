  @NAME@-identity:
    file: keys/@NAME@/identity.json
  @NAME@-reward:
    file: keys/@NAME@/reward.key
