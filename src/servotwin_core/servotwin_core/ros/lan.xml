<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS on every interface. A link that stalls drops datagrams, and never holds up a control loop. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>lan</transport_id>
      <type>UDPv4</type>
      <non_blocking_send>true</non_blocking_send>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="servotwin_lan" is_default_profile="true">
    <rtps>
      <useBuiltinTransports>false</useBuiltinTransports>
      <userTransports><transport_id>lan</transport_id></userTransports>
    </rtps>
  </participant>
  <!-- A reader asks for what it missed, and acknowledges the rest, on a heartbeat. The default is one in 3 s. -->
  <data_writer profile_name="servotwin_writer" is_default_profile="true">
    <times><heartbeatPeriod><sec>0</sec><nanosec>200000000</nanosec></heartbeatPeriod></times>
  </data_writer>
</profiles>
