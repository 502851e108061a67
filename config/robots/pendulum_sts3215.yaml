# One STS3215 swinging a weight. Zero is hanging down.
format_version: 1
name: pendulum_sts3215
model: ../models/pendulum_sts3215.xml
rate_hz: 50
supply: {voltage: 7.4}
safety: {ramp_s: 1.0, on_stop: relax}
joints:
  pendulum: {servo: sts3215, id: 1, limits: [-3.1, 3.1], gains: {p: 32}}
