// Vehicles upload to one roadside unit over 802.11p, packet by packet. compare_ns3.py builds and runs this.
// Input: carrier_hz power_dbm antenna_gain_db noise_figure_db unit_height_m packets senders, then x y speed per sender.
// Output: each sender's completion time in seconds, then the wall time of the simulation.

#include <chrono>
#include <iostream>
#include <map>

#include "ns3/core-module.h"
#include "ns3/mobility-module.h"
#include "ns3/network-module.h"
#include "ns3/propagation-module.h"
#include "ns3/wifi-module.h"

using namespace ns3;

const double kVehicleAntennaM = 1.5;
const uint32_t kPacketBytes = 1500;

// TR 38.901 UMi to the unit and TR 37.885 between vehicles, both with line of sight and no shadowing.
class RoadLoss : public PropagationLossModel {
 public:
  RoadLoss(double carrierHz, double gainDb)
      : toUnit_(CreateObject<ThreeGppUmiStreetCanyonPropagationLossModel>()),
        between_(CreateObject<ThreeGppV2vUrbanPropagationLossModel>()),
        gainDb_(gainDb) {
    for (auto model : {toUnit_, between_}) {
      model->SetFrequency(carrierHz);
      model->SetAttribute("ShadowingEnabled", BooleanValue(false));
      model->SetChannelConditionModel(CreateObject<AlwaysLosChannelConditionModel>());
    }
  }

 private:
  double DoCalcRxPower(double dbm, Ptr<MobilityModel> a, Ptr<MobilityModel> b) const override {
    return (a->GetPosition().z == b->GetPosition().z ? between_ : toUnit_)->CalcRxPower(dbm + gainDb_, a, b);
  }
  int64_t DoAssignStreams(int64_t) override { return 0; }
  Ptr<ThreeGppPropagationLossModel> toUnit_, between_;
  double gainDb_;
};

NetDeviceContainer devices;
std::vector<uint32_t> acknowledged;
std::vector<double> finishedS;
uint32_t packets, unfinished;

void Send(uint32_t sender) { devices.Get(sender + 1)->Send(Create<Packet>(kPacketBytes), devices.Get(0)->GetAddress(), 0x0800); }

void OnAcknowledged(uint32_t sender, Ptr<const WifiMpdu>) {
  if (++acknowledged[sender] < packets) {
    Simulator::ScheduleNow(&Send, sender);
    return;
  }
  finishedS[sender] = Simulator::Now().GetSeconds();
  if (--unfinished == 0) Simulator::Stop();
}

void OnDropped(uint32_t sender, WifiMacDropReason, Ptr<const WifiMpdu>) { Simulator::ScheduleNow(&Send, sender); }

int main() {
  double carrierHz, powerDbm, gainDb, noiseFigureDb, unitHeightM;
  std::cin >> carrierHz >> powerDbm >> gainDb >> noiseFigureDb >> unitHeightM >> packets >> unfinished;
  auto started = std::chrono::steady_clock::now();
  acknowledged.assign(unfinished, 0);
  finishedS.assign(unfinished, NAN);

  NodeContainer nodes(unfinished + 1);
  for (uint32_t i = 0; i < nodes.GetN(); ++i) {
    double x = 0, y = 0, speed = 0;
    if (i) std::cin >> x >> y >> speed;
    auto mobility = CreateObject<ConstantVelocityMobilityModel>();
    mobility->SetPosition({x, y, i ? kVehicleAntennaM : unitHeightM});
    mobility->SetVelocity({speed, 0, 0});
    nodes.Get(i)->AggregateObject(mobility);
  }

  auto channel = CreateObject<YansWifiChannel>();
  channel->SetPropagationLossModel(CreateObject<RoadLoss>(carrierHz, gainDb));
  channel->SetPropagationDelayModel(CreateObject<ConstantSpeedPropagationDelayModel>());
  YansWifiPhyHelper phy;
  phy.SetChannel(channel);
  phy.SetErrorRateModel("ns3::NistErrorRateModel");
  phy.SetPreambleDetectionModel("ns3::ThresholdPreambleDetectionModel", "MinimumRssi", DoubleValue(-101));
  phy.Set("TxPowerStart", DoubleValue(powerDbm));
  phy.Set("TxPowerEnd", DoubleValue(powerDbm));
  phy.Set("RxNoiseFigure", DoubleValue(noiseFigureDb));
  WifiHelper wifi;
  wifi.SetStandard(WIFI_STANDARD_80211p);
  // The fastest step that loses at most one full frame in ten.
  wifi.SetRemoteStationManager("ns3::IdealWifiManager", "BerThreshold", DoubleValue(8.6e-6));
  WifiMacHelper mac;
  mac.SetType("ns3::AdhocWifiMac", "QosSupported", BooleanValue(true));
  devices = wifi.Install(phy, mac, nodes);

  for (uint32_t sender = 0; sender < unfinished; ++sender) {
    auto station = DynamicCast<WifiNetDevice>(devices.Get(sender + 1))->GetMac();
    station->GetQosTxop(AC_BE)->SetAifsn(6);
    station->TraceConnectWithoutContext("AckedMpdu", MakeBoundCallback(&OnAcknowledged, sender));
    station->TraceConnectWithoutContext("DroppedMpdu", MakeBoundCallback(&OnDropped, sender));
    Simulator::Schedule(MicroSeconds(1 + 200 * sender), &Send, sender);
  }
  Simulator::Stop(Seconds(1000));
  Simulator::Run();
  for (double seconds : finishedS) std::cout << seconds << "\n";
  std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count() << "\n";
  Simulator::Destroy();
}
