# One XL330 swinging a weight. Zero is hanging down.
format_version: 1
name: pendulum_xl330
model: ../models/pendulum_xl330.xml
rate_hz: 50
supply: {voltage: 5.0}
safety: {ramp_s: 1.0, on_stop: relax}
joints:
  pendulum: {servo: xl330, id: 1, limits: [-3.1, 3.1], gains: {p: 400}}
