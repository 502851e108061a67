# Open Duck Mini v2, with the ids and gains of its maker's runtime. Each robot has offsets of its own.
# Give the maker's scene_flat_terrain.xml as --model and BEST_WALK_ONNX_2.onnx as --policy.
format_version: 1
name: open_duck_mini_v2
rate_hz: 50
supply: {voltage: 7.4, sag: 0.1, floor: 6.0}
bus: {port: /dev/ttyACM0}
safety: {ramp_s: 2.0}
simulation: {base: free, friction: soft, timestep: 0.002}
imu: {device: bno055, i2c_bus: 1, mounting: [0.7071, 0, 0, 0.7071], site: imu}
feet:
  left: {body: foot_assembly, gpio: 22}
  right: {body: foot_assembly_2, gpio: 27}
# The maker's files have no metadata, and another of its layouts has the same 101 inputs.
policy:
  imu_frame: trunk
  fallback_observation:
    - gyro
    - accelerometer
    - command
    - head_command
    - joint_pos
    - {term: joint_vel, scale: 0.05}
    - {term: actions, history: 3, order: newest_first}
    - targets
    - contacts
    - {term: phase, period_s: 0.54}
  # The rate limit is the one it was trained with.
  action: {fallback_scale: 0.25, rate_limit: 5.24}
  command_limits: {vx: 0.15, vy: 0.2, wz: 1.0}
defaults:
  servo: sts3215
  gains: {p: 30, d: 0}
# Limits are the MJCF's.
joints:
  left_hip_yaw: {id: 20, limits: [-0.523, 0.523], home: 0.002}
  left_hip_roll: {id: 21, limits: [-0.436, 0.436], home: 0.053}
  left_hip_pitch: {id: 22, limits: [-1.221, 0.523], home: -0.63}
  left_knee: {id: 23, limits: [-1.57, 1.57], home: 1.368}
  left_ankle: {id: 24, limits: [-1.57, 1.57], home: -0.784}
  neck_pitch: {id: 30, limits: [-0.349, 1.134], gains: {p: 8}}
  head_pitch: {id: 31, limits: [-0.785, 0.785], gains: {p: 8}}
  head_yaw: {id: 32, limits: [-2.792, 2.792], gains: {p: 8}}
  head_roll: {id: 33, limits: [-0.523, 0.523], gains: {p: 8}}
  right_hip_yaw: {id: 10, limits: [-0.523, 0.523], home: -0.003}
  right_hip_roll: {id: 11, limits: [-0.436, 0.436], home: -0.065}
  right_hip_pitch: {id: 12, limits: [-0.523, 1.221], home: 0.635}
  right_knee: {id: 13, limits: [-1.57, 1.57], home: 1.379}
  right_ankle: {id: 14, limits: [-1.57, 1.57], home: -0.796}
