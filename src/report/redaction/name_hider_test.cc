#include "report/redaction/name_hider.h"

#include <gtest/gtest.h>

namespace paceline {
namespace {

std::string Hidden(std::string_view text) {
  const Vocabulary words("master data network");
  NameHider hider(words);
  hider.AddHost("zeus.lab.example.edu");
  hider.AddPath("my runs/first try.log");
  hider.Learn(text);
  return hider.Hide(text);
}

TEST(NameHider, GivesOneThingOneStandIn) {
  EXPECT_EQ(Hidden("10.1.2.3:80 then 10.1.2.4, [10.1.2.3]."), "192.0.2.1:80 then 192.0.2.2, [192.0.2.1].");
  EXPECT_EQ(Hidden("zeus.lab.example.edu is zeus; zeusx is not"), "host-1 is host-1; zeusx is not");
  EXPECT_EQ(Hidden("fe80::42:acff:fe11:2%eth0 fd12::7 3c:ec:ef:01:02:03"),
            "fe80::1%eth0 2001:db8::2 00:00:5e:00:53:01");
  EXPECT_EQ(Hidden("in my runs/first try.log:3"), "in path-1:3");
}

TEST(NameHider, LearnsNamesFromTheirPlace) {
  EXPECT_EQ(Hidden("alice@box:~$ ssh box # as alice"), "user-1@host-1:~$ ssh host-1 # as user-1");
  EXPECT_EQ(Hidden("hera:12:34 [0] NCCL INFO"), "host-1:12:34 [0] NCCL INFO");
  EXPECT_EQ(Hidden("--master_addr=hera --host ares,eros"), "--master_addr=host-1 --host host-2,host-3");
}

TEST(NameHider, LeavesAPlainWordThatIsAlsoAName) {
  EXPECT_EQ(Hidden("--master_addr=master.acme.com is the master"), "--master_addr=host-1 is the master");
  EXPECT_EQ(Hidden("data@network:~$ # The network waits for data"), "data@network:~$ # The network waits for data");
}

TEST(NameHider, KeepsOfAPathOnlyWhatPlacesAFrame) {
  EXPECT_EQ(Hidden("--data /mnt/secret/set --config configs/secret.yaml."), "--data path-1 --config path-2.");
  EXPECT_EQ(Hidden("/home/bob/x/train.py:3, bob"), "path-1/train.py:3, user-1");
  EXPECT_EQ(Hidden("/opt/env/lib/site-packages/torch/a.py"), "path-1/torch/a.py");
  EXPECT_EQ(Hidden(R"(C:\Users\carol\run.log)"), "path-1");
}

TEST(NameHider, LearnsHostsFromLaunchersLists) {
  EXPECT_EQ(Hidden("mpirun -np 4 -H ares:2,eros:2 x"), "mpirun -np 4 -H host-1:2,host-2:2 x");
  EXPECT_EQ(Hidden("srun -w cn[01-02],ares x"), "srun -w host-1[01-02],host-2 x");
  EXPECT_EQ(Hidden("--include ares:0,1@eros:0,1"), "--include host-1:0,1@host-2:0,1");
  EXPECT_EQ(Hidden("connect to [DESKTOP-7Q]:29500"), "connect to [host-1]:29500");
  EXPECT_EQ(Hidden("--rdzv_endpoint=[fd00:ab::17]:29500"), "--rdzv_endpoint=[2001:db8::1]:29500");
  EXPECT_EQ(Hidden("bob@acme.com@ws01:~$ x user=eve"), "user-1@host-1@host-2:~$ x user=user-2");
}

TEST(NameHider, HidesAnOddPathWhole) {
  EXPECT_EQ(Hidden(R"(--data "C:\Users\Jo Smith\my data" --out \\files\share\x y)"),
            R"(--data "path-1" --out path-2 y)");
  EXPECT_EQ(Hidden(R"(C:\Users\Jo Smith\a.py:5: warning)"), "path-1:5: warning");
  EXPECT_EQ(Hidden(R"(File "/mnt/Big Plan/train.py", line 3)"), R"(File "path-1/train.py", line 3)");
  EXPECT_EQ(Hidden("~bob/data nas:/export/x s3://bucket/x $HOME/a/b.py"),
            "path-1 host-1:path-2 s3://path-3 path-4/b.py");
  EXPECT_EQ(Hidden("[bob@box plan]$ run registry.acme.com/ml/image:1 plan"),
            "[user-1@host-1 path-1]$ run path-2:1 plan");
}

TEST(NameHider, LeavesWhatADiagnosisTurnsOn) {
  const std::string text =
      "127.0.1.1 172.17.0.1 /dev/shm /etc/hosts via NET/Socket/0 12/40 [00:10<1:02:03, 2.3it/s] 2.18.1 625 Mbit/s "
      "nvidia-cudnn-cu12==9.1.0.70";
  EXPECT_EQ(Hidden(text), text);
}

}  // namespace
}  // namespace paceline
