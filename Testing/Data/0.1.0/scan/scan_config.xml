<?xml version='1.0' encoding='utf-8'?>
<PlusConfiguration version="2.1">
  <DataCollection>
    <DeviceSet Name="USQualityGuidance" Description="A simulated scan" />
  </DataCollection>
  <CoordinateDefinitions>
    <Transform From="Image" To="Probe" Matrix="1.25 0 0 -59.375 0 1.25 0 60 0 0 1.25 0 0 0 0 1" />
  </CoordinateDefinitions>
</PlusConfiguration>