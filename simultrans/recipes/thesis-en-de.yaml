# As thesis-en-fr, into German.
base: thesis-en-fr
pair: en-de
published:
  source: Satija (2018), Table 6.7, the average reward.
  figures:
    monotone: {return: 0.5498}
    batch: {return: 0.5847}
    policies/dqn: {return: 0.6123}
