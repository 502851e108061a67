# The SO-101 follower arm, with zero at mid-range and the gains that LeRobot sets.
format_version: 1
name: so101
model: ../models/so101.xml
rate_hz: 50
supply: {voltage: 12.0}
defaults:
  servo: sts3215
  gains: {p: 16, i: 0, d: 32}
joints:
  shoulder_pan: {id: 1, limits: [-1.919, 1.919], aliases: [Rotation]}
  shoulder_lift: {id: 2, limits: [-1.745, 1.745], aliases: [Pitch]}
  elbow_flex: {id: 3, limits: [-1.69, 1.69], aliases: [Elbow]}
  wrist_flex: {id: 4, limits: [-1.658, 1.658], aliases: [Wrist_Pitch]}
  wrist_roll: {id: 5, limits: [-2.743, 2.841], aliases: [Wrist_Roll]}
  # The gripper stalls on whatever it holds, so it gets half the drive, as in LeRobot.
  gripper: {id: 6, limits: [-0.174, 1.745], home: 0.5, aliases: [Jaw], limiters: {max_pwm: 0.5}}
