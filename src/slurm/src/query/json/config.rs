//! `scontrol show config`. Most of Slurm's settings are about its daemons, and are empty here.

use serde_json::{Value, json};

use super::values::{each, infinite, joined, unset};
use crate::query::{Caller, SLURM_VERSION};

const TEXTS: &str = "\
    AccountingStorageBackupHost AccountingStorageExternalHost AccountingStorageHost AcctGatherFilesystemType \
    AcctGatherInterconnectType AcctGatherProfileType AuthAltParameters AuthInfo AuthType BurstBufferType CertgenType \
    CertmgrParameters CertmgrType CpuFreqDef CredType DataParserParameters GpuFreqDef HashPlugin HealthCheckProgram \
    HttpParserType InteractiveStepOptions JobAcctGatherType JobCompHost JobCompLoc JobCompParams JobCompType \
    JobCompUser LogTimeFormat MCSPlugin MailDomain MailProg MetricsType NamespaceType PlugStackConfig PluginDir \
    PrEpParameters PreemptType PriorityCalcPeriod PriorityParameters PrioritySiteFactorParameters \
    PrioritySiteFactorPlugin PriorityWeightTRES ProctrackType PropagatePrioProcess RebootProgram ResumeFailProgram \
    ResumeProgram ResvEpilog ResvProlog ReturnToService SlurmSchedLogFile SlurmUser SlurmctldAddr SlurmctldDebug \
    SlurmctldLogFile SlurmctldPidFile SlurmctldPrimaryOffProg SlurmctldPrimaryOnProg SlurmctldSyslogDebug \
    SlurmdDebug SlurmdLogFile SlurmdPidFile SlurmdSpoolDir SlurmdSyslogDebug SlurmdUser SrunEpilog SrunProlog \
    StateSaveLocation SuspendProgram SwitchType TLSType TaskEpilog TaskProlog TopologyPlugin UnkillableStepProgram \
    UrlParserType";
const LISTS: &str = "\
    AccountingStorageParameters AcctGatherEnergyType AuthAltTypes BcastExclude BcastParameters CertgenParameters \
    CliFilterParameters CliFilterPlugins CommunicationParameters CommunicationParametersFlags ConfFlags \
    CpuFreqGovernors DebugFlags DependencyParameters Epilog EpilogSlurmctld FederationParameters \
    HealthCheckNodeState JobAcctGatherFrequency JobAcctGatherParams JobDefaults JobSubmitPlugins LaunchParameters \
    LicenseParameters MCSParameters MetricsAuthUsers MetricsParameters MpiParams NodeFeaturesPlugins PrEpPlugins \
    PreemptMode PreemptParameters Prolog PrologFlags PrologSlurmctld PropagateResourceLimitsExcept ReconfigFlags \
    RequeueExit RequeueExitHold ScronParameters SlurmctldHttpAuthParams SlurmctldParameters SlurmdHttpAuthParams \
    SlurmdParameters SlurmdParametersFlags SuspendExcNodes SuspendExcParts SuspendExcStates SwitchParameters \
    TLSParameters TaskPlugin TaskPluginParam TopologyParam X11Parameters";
const COUNTS: &str = "\
    AccountingStoragePort AcctGatherNodeFreq CompleteWait EioTimeout EpilogMsgTime FairShareDampeningFactor \
    FirstJobId GetNameInfoCacheTimeout GroupUpdateTime HealthCheckInterval HealthCheckTimeout HostUnreachRetryCount \
    InactiveLimit JobCompPort KeepaliveInterval KeepaliveProbes KeepaliveTime MaxBatchRequeue MaxDBDMsgs MaxJobCount \
    MaxJobId MaxNodeCount MaxStepCount MaxTasksPerNode MessageTimeout ResumeRate ResumeTimeout ResvOverRun \
    SchedulerTimeSlice SlurmSchedLogLevel SlurmUserId SlurmctldPort SlurmctldPortCount SlurmctldTimeout SlurmdPort \
    SlurmdUserId SuspendRate SuspendTimeout TCPTimeout TreeWidth UnkillableStepTimeout VSizeFactor";
const SWITCHES: &str = "\
    GroupUpdateForce JobAcctOomKill";
const NUMBERS: &str = "\
    DefMemPerCPU EpilogTimeout MaxMemPerCPU PreemptExemptTime PrologTimeout";

/// `known` has the settings that mean something in hpcq.
pub fn config(known: Value, controller: &str, caller: &Caller) -> Value {
    let others = json!({
        "controllers": [{"address": controller, "machine": controller}], "PriorityFlags": ["FAIR_TREE"],
        "SrunPortRange": {"minimum": 0, "maximum": 0, "set": false}, "SuspendTime": infinite(),
    });
    let blank =
        [each(TEXTS, ""), each(LISTS, json!([])), each(COUNTS, 0), each(SWITCHES, false), each(NUMBERS, unset())];
    let about = json!({
        "LastUpdate": caller.now.timestamp().as_second(), "BOOT_TIME": 0, "ClusterId": unset(), "HashValue": 0,
        "NEXT_JOB_ID": unset(), "SLURM_CONF": "", "SLURM_VERSION": SLURM_VERSION,
    });
    json!({"slurm_conf": joined([joined(blank), others, known]), "slurm_conf_meta": about})
}
