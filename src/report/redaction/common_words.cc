#include "report/redaction/common_words.h"

namespace paceline {

std::string_view CommonWords() {
  return
      // Programs and shells.
      "python py pip conda bash sh env export set unset nohup sudo exec cd source activate echo tee cat run launch "
      "torchrun accelerate deepspeed srun sbatch salloc mpirun mpiexec docker podman singularity apptainer ssh pdsh "
      "yolo fairseq pytorch lightning slurm slurmstepd bin usr lib site packages venv stdout stderr localhost "
      "master host node worker machine link rank job paceline hostfile mca bind map slot btl pml oversubscribe allow "
      "root cd etcd rdzv nproc nnodes ntasks gres it "
      "rm unlimited memlock stack ulimit yaml yml json toml txt log cfg config tools main distributed elastic "
      // Training.
      "train fit test val valid validation eval evaluate predict detect segment epoch step iter ite iteration batch "
      "loss lr acc prec top eta day hour min sec ms us ns mem memory max avg total sample token tok img image data "
      "loader dataloader dataset sampler sequential random forward backward fwd bwd optimizer comm model module layer "
      "linear conv norm attention tensor shape dtype device long bool double byte char uint strided layout options "
      "label input output target weight bias grad gradient param index key value state dict list tuple str type none "
      "nan inf null nullopt baseline local cluster setup solver warmup factor scale logit bucket cap ids ips "
      "bandwidth bottleneck performance compute metric checkpoint ckpt scheduler encoder decoder embedding "
      // Collectives, and what the watchdog and the probe write.
      "sum gather scatter alltoall barrier send recv coalesced allgather base work seq numel op timeout pg guid "
      "in out ok hung failed stopped running ended waiting filtered blocked refused own lost stranger taken library "
      "files ops aten cudnn cublas cutlass gemm sgemm hgemm xmma sm tilesize warpsize align memcpy dtoh htod dtod "
      // Machines and units.
      "lo eth en eno ens enp np em wlan wlp br veth virbr cni nvidia geforce rtx gtx tesla quadro titan amd instinct "
      "mi ti sxm pcie hbm nvlink gb mb kb tb gib mib kib mbit gbit mbits gbits mbytes gbytes mhz gt downgraded width "
      "translated passthrough ubuntu debian centos linux lts idle cu rocm ipv libnccl libcuda libcudart "
      "src trans blk req redir cmplt upstream egress ctrl "
      // Errors.
      "a b c d e f g h i j k l m n o p q r s t u v w x y z an the is was are be been has have had does do did not "
      "cannot can could must may of to for "
      "from with without by at as or and but if than that this such too many much more only already got found expected "
      "unexpected invalid illegal unknown unsupported unable missing required empty bad wrong denied permission "
      "access file directory space left address use connection reset peer broken pipe route unreachable network "
      "temporary failure name resolution service known encountered unspecified ordinal argument unrecognized "
      "killed terminated aborted segmentation fault core dumped signal sigkill sigterm sigsegv sigabrt sigint sighup "
      "sigbus exit exitcode code status return returned errno eaddrinuse econnrefused etimedout exception runtime "
      "assertion attribute import os io called process command line started std retry retrying so division range "
      "bounds dimension mismatch expired passed provided given incorrect authentication unauthorized forbidden "
      "handler open shared object request response client server http https url user path secret password bearer basic "
      "login pin credential api";
}

}  // namespace paceline
