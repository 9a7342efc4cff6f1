// Vehicles upload to, or download from, one roadside unit over 802.11p, packet by packet. compare_ns3.py builds and runs this.
// Input: carrier_hz power_dbm antenna_gain_db noise_figure_db unit_height_m packets senders, then x y speed downloads per vehicle.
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
std::map<Mac48Address, uint32_t> vehicleAt;
std::vector<double> downloads;
std::vector<uint32_t> acknowledged;
std::vector<double> finishedS;
uint32_t packets, unfinished;

void Send(uint32_t vehicle) {
  auto own = devices.Get(vehicle + 1), unit = devices.Get(0);
  (downloads[vehicle] ? unit : own)->Send(Create<Packet>(kPacketBytes), (downloads[vehicle] ? own : unit)->GetAddress(), 0x0800);
}

uint32_t VehicleOf(Ptr<const WifiMpdu> frame) {
  auto receiver = vehicleAt.find(frame->GetHeader().GetAddr1());
  return receiver != vehicleAt.end() ? receiver->second : vehicleAt.at(frame->GetHeader().GetAddr2());
}

void OnAcknowledged(Ptr<const WifiMpdu> frame) {
  uint32_t vehicle = VehicleOf(frame);
  if (++acknowledged[vehicle] < packets) {
    Simulator::ScheduleNow(&Send, vehicle);
    return;
  }
  finishedS[vehicle] = Simulator::Now().GetSeconds();
  if (--unfinished == 0) Simulator::Stop();
}

void OnDropped(WifiMacDropReason, Ptr<const WifiMpdu> frame) { Simulator::ScheduleNow(&Send, VehicleOf(frame)); }

int main() {
  double carrierHz, powerDbm, gainDb, noiseFigureDb, unitHeightM;
  std::cin >> carrierHz >> powerDbm >> gainDb >> noiseFigureDb >> unitHeightM >> packets >> unfinished;
  auto started = std::chrono::steady_clock::now();
  acknowledged.assign(unfinished, 0);
  downloads.resize(unfinished);
  finishedS.assign(unfinished, NAN);

  NodeContainer nodes(unfinished + 1);
  for (uint32_t i = 0; i < nodes.GetN(); ++i) {
    double x = 0, y = 0, speed = 0;
    if (i) std::cin >> x >> y >> speed >> downloads[i - 1];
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

  for (uint32_t i = 0; i < nodes.GetN(); ++i) {
    auto station = DynamicCast<WifiNetDevice>(devices.Get(i))->GetMac();
    station->GetQosTxop(AC_BE)->SetAifsn(6);
    station->TraceConnectWithoutContext("AckedMpdu", MakeCallback(&OnAcknowledged));
    station->TraceConnectWithoutContext("DroppedMpdu", MakeCallback(&OnDropped));
    if (i) {
      vehicleAt[station->GetAddress()] = i - 1;
      Simulator::Schedule(MicroSeconds(200 * i), &Send, i - 1);
    }
  }
  Simulator::Stop(Seconds(1000));
  Simulator::Run();
  for (double seconds : finishedS) std::cout << seconds << "\n";
  std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count() << "\n";
  Simulator::Destroy();
}
