"""The report, as `--json` prints it and `paceline.diagnose` returns it. docs/report.md defines the figures.

Unknown values are None, and times are seconds. Later releases add keys. scripts/make_schema.py turns this into
report.schema.json.
"""

# Python 3.8 must be able to evaluate these annotations.

from typing import Dict, List, Literal, Optional, TypedDict, Union


class Evidence(TypedDict):
    file: str
    line: Optional[int]
    text: str


class Finding(TypedDict):
    id: str
    confidence: Literal["cause", "suspect", "harmless"]
    kind: Literal["stops", "slows", "symptom"]
    ranks: List[int]
    summary: str
    evidence: List[Evidence]
    lost_share: Optional[float]
    fix: Optional[str]
    runs: List[int]


class Phases(TypedDict):
    step_seconds: Optional[float]
    data_seconds: Optional[float]
    forward_seconds: Optional[float]
    backward_seconds: Optional[float]
    communication_seconds: Optional[float]
    optimizer_seconds: Optional[float]


class StepParts(TypedDict):
    seconds: Optional[float]
    parts: Dict[str, Optional[float]]
    hidden_communication_seconds: Optional[float]
    loader_seconds: Optional[float]
    sync_seconds: Optional[float]


class TracedStep(StepParts):
    number: int


class Trace(TypedDict):
    file: str
    has_steps: bool
    mean: StepParts
    waiting_seconds: Optional[float]
    steps: List[TracedStep]


class GpuTotals(TypedDict):
    compute_seconds: float
    communication_seconds: float
    overlap_seconds: float
    copies: int


class RankCollectives(TypedDict):
    calls: float
    bytes: float
    seconds: float


class Rank(Phases):
    rank: int
    host: Optional[str]
    collectives: Optional[RankCollectives]
    peak_host_bytes: Optional[float]
    peak_device_bytes: Optional[float]
    gpu: Optional[GpuTotals]
    trace: Optional[Trace]


class RunCollectives(TypedDict):
    calls: float
    bytes: Optional[float]
    transfer_seconds: float
    exposed_transfer_seconds: float
    bits_per_second: Optional[float]


class Group(TypedDict):
    purpose: Literal["weights", "gradients", "activations", "stages", "other"]
    operation: str
    ranks: int
    calls: float
    bytes: float
    link_bytes: float
    exposed_seconds: Optional[float]


class MethodUse(TypedDict):
    bits: Optional[int]
    summed_inside_hosts: bool
    steps: int
    step_seconds: Optional[float]


class AppliedFix(TypedDict):
    asked: str
    changes: List[str]
    bits: Optional[int]
    summed_inside_hosts: bool
    reason: Optional[str]
    since_step: Optional[int]
    before_seconds: Optional[float]
    after_seconds: Optional[float]
    error_share: Optional[float]
    methods: List[MethodUse]
    trial_steps: int
    speedup: Optional[float]
    expected_loss_share: Optional[float]


class Failure(TypedDict):
    kind: Literal[
        "exception",
        "crash",
        "exit",
        "signal",
        "cancellation",
        "time-limit",
        "host-memory",
        "preemption",
        "node-failure",
        "known-error",
        "hang",
        "heartbeat",
        "communication",
    ]
    error: Optional[str]
    message: Optional[str]
    frame: Optional[str]
    ranks: List[int]
    signal: Optional[str]
    exit_status: Optional[int]


class Layout(TypedDict):
    replicate: int
    shard: int
    tensor: int
    pipeline: int
    context: int
    expert: int


class Reading(TypedDict):
    gauge: Literal[
        "printed", "timers", "timestamps", "bar-clock", "bar-rate", "eta", "summary", "stated", "profile", "derived"
    ]
    seconds: float


class StepEstimate(TypedDict):
    unit: Optional[Literal["update", "micro-batch"]]
    readings: List[Reading]
    dispute: Optional[List[Evidence]]


class TimeSpent(TypedDict):
    startup_seconds: Optional[float]
    training_seconds: float
    evaluation_seconds: float
    checkpoint_seconds: float
    stall_seconds: float
    shutdown_seconds: float


class Gate(TypedDict):
    status: Literal["passed", "undecided", "regression", "failed-run", "incomparable"]
    summary: str
    threshold: float
    slowdown: Optional[float]
    low: Optional[float]
    high: Optional[float]
    steps_needed: Optional[float]


Settings = Dict[str, Union[bool, int, str]]


class Remedy(TypedDict):
    settings: Settings
    lossy: bool
    gain: Optional[float]


class Trial(TypedDict):
    settings: Settings
    step_seconds: Optional[float]
    kept: bool
    result: Literal["baseline", "won", "repeat", "not-faster", "moved-losses", "lost"]
    remark: Optional[str]


class Edit(TypedDict):
    fix: str
    gain: Optional[float]


class Tuning(TypedDict):
    settings: Settings
    speedup: float
    confirmed: bool
    summary: str
    trials: List[Trial]
    notes: List[str]
    edits: List[Edit]


class Run(Phases):
    name: str
    files: List[str]
    world_size: Optional[int]
    hosts: Optional[int]
    outcome: Literal["finished", "failed", "killed", "running", "unknown"]
    failure: Optional[Failure]
    attempt: Optional[int]
    layout: Optional[Layout]
    step: Optional[StepEstimate]
    steps_per_epoch: Optional[float]
    epoch_seconds: Optional[float]
    samples_per_second: Optional[float]
    tokens_per_second: Optional[float]
    flops_per_second: Optional[float]
    time: Optional[TimeSpent]
    warm_up_steps: Optional[float]
    collectives: Optional[RunCollectives]
    link_bytes: Optional[float]
    groups: List[Group]
    fix: Optional[AppliedFix]
    remedies: List[Remedy]
    ranks: List[Rank]


class Difference(TypedDict):
    key: str
    baseline: Optional[str]
    other: Optional[str]
    bears_on_speed: bool


class WorkChange(TypedDict):
    kind: str
    name: str
    line: Optional[str]
    status: Literal["new", "gone", "noise", "changed"]
    change_seconds: float
    baseline_seconds: float
    other_seconds: float
    baseline_calls: float
    other_calls: float


class TraceChanges(TypedDict):
    within_noise: Optional[bool]
    baseline_step: StepParts
    other_step: StepParts
    work: List[WorkChange]


class Comparison(TypedDict):
    baseline: str
    other: str
    speedup: Optional[float]
    efficiency: Optional[float]
    method: Optional[str]
    grown_phase: Optional[str]
    differences: List[Difference]
    changes: Optional[TraceChanges]


Link = TypedDict(
    "Link",
    {
        "from": Optional[str],
        "to": Optional[str],
        "bits_per_second": Optional[float],
        "latency_seconds": Optional[float],
    },
)


class Host(TypedDict):
    name: str
    node_rank: int
    address: Optional[str]
    nccl_interfaces: List[str]
    gloo_interfaces: List[str]
    cpus: Optional[float]
    shm_bytes: Optional[float]
    gpus: List[str]
    farthest_gpu_path: Optional[str]
    versions: Dict[str, str]
    exports: List[str]


class RankPlace(TypedDict):
    rank: int
    host: Optional[str]
    pid: Optional[int]
    state: Literal["waiting", "elsewhere", "holding-gil", "stopped", "ended", "unheard"]
    collective: Optional[str]
    summary: str
    stack: List[str]


class Standstill(TypedDict):
    stalled_seconds: Optional[float]
    ranks: List[RankPlace]


class Prediction(TypedDict):
    hosts: int
    gpus_per_host: int
    bits_per_second: Optional[float]
    backend: str
    fix: bool
    compress: Optional[str]
    bits: Optional[int]
    step_seconds: Optional[float]
    speedup: Optional[float]
    efficiency: Optional[float]
    shortest_seconds: Optional[float]
    longest_seconds: Optional[float]


class Forecast(TypedDict):
    withheld: Optional[str]
    replay_error: Optional[float]
    gradient_bytes: Optional[float]
    break_even_bits_per_second: Optional[float]


class Input(TypedDict):
    path: str
    formats: List[str]
    skipped: Optional[str]
    warning: Optional[str]
    files: int


class Report(TypedDict):
    schema: Literal[1]
    verdict: Literal["problem", "healthy", "undecided"]
    summary: str
    findings: List[Finding]
    runs: List[Run]
    comparisons: List[Comparison]
    gate: Optional[Gate]
    links: List[Link]
    hosts: List[Host]
    standstill: Optional[Standstill]
    predictions: List[Prediction]
    forecast: Optional[Forecast]
    tuning: Optional[Tuning]
    next_steps: List[str]
    decisions: List[str]
    inputs: List[Input]
