//! Ranks under launchers that start no hub, whose variables are set by hand here.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tempfile::TempDir;
use webccl_tests::process::{Running, actor, run};

/// A port for rank 0's hub, and folders that no other test shares.
pub struct Job {
    folder: TempDir,
    port: u16,
}

impl Job {
    pub fn new() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        Self { folder: TempDir::new().unwrap(), port }
    }

    /// `variables` are words such as `RANK=1`.
    pub fn command(&self, mut command: Command, variables: &str) -> Command {
        command.env("HOME", self.folder.path()).env("TMPDIR", self.folder.path());
        command.env_remove("XDG_CONFIG_HOME").env_remove("XDG_RUNTIME_DIR");
        command.env("WEBCCL_PORT", self.port.to_string());
        command.envs(variables.split_whitespace().map(|word| word.split_once('=').unwrap()));
        command
    }

    pub fn start(&self, script: &str, variables: &str) -> Running {
        Running::start(&mut self.command(actor(script), variables))
    }
}

const HOMELESS: &str = "HOME=/dev/null/home WORLD_SIZE=3";

#[test]
fn ranks_on_one_machine_need_no_home_folder() {
    let job = Job::new();
    for rank in [2, 1, 0].map(|rank| job.start("loop:1", &format!("{HOMELESS} RANK={rank}"))) {
        rank.wait().succeeded();
    }
    let folder = job.folder.path().join(format!("webccl-{}", nix::unistd::geteuid()));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(folder.clone()), mode(folder.join("token"))], [0o700, 0o600]);

    let refusal = |variables: &str, cause| {
        run(&mut job.command(actor(""), &format!("{HOMELESS} RANK=0 {variables}")))
            .failed_with(&[cause, "set WEBCCL_TOKEN"]);
    };
    // An address that is not loopback's may have ranks on other machines.
    refusal("MASTER_ADDR=0.0.0.0", "cannot keep a token file");
    fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
    refusal("", "not this user's private folder");
    fs::set_permissions(&folder, Permissions::from_mode(0o700)).unwrap();
    fs::rename(&folder, job.folder.path().join("elsewhere")).unwrap();
    std::os::unix::fs::symlink("elsewhere", &folder).unwrap();
    refusal("", "not this user's private folder");
}

#[test]
fn a_token_file_from_the_first_release_is_used() {
    let job = Job::new();
    fs::create_dir(job.folder.path().join("webccl")).unwrap();
    fs::create_dir_all(job.folder.path().join("Library/Application Support/webccl")).unwrap();
    for folder in ["webccl", "Library/Application Support/webccl"] {
        fs::write(job.folder.path().join(folder).join("token"), "00112233445566778899aabbccddeeff").unwrap();
    }
    let by_file = format!("RANK=0 WORLD_SIZE=2 XDG_CONFIG_HOME={}", job.folder.path().display());
    let by_variable = "RANK=1 WORLD_SIZE=2 WEBCCL_TOKEN=00112233445566778899aabbccddeeff";
    for rank in [&by_file, by_variable].map(|variables| job.start("barrier", variables)) {
        rank.wait().succeeded();
    }
}

#[test]
fn a_launcher_inside_a_slurm_job_makes_one_group_whatever_each_nodes_step() {
    let mpirun = "OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE=a OMPI_COMM_WORLD_RANK";
    let mpiexec = "PMI_SIZE=2 PMI_KVSNAME=a PMI_RANK";
    let torchrun = "WORLD_SIZE=2 TORCHELASTIC_RUN_ID=none RANK";
    for launcher in [mpirun, mpiexec, torchrun] {
        let job = Job::new();
        let step = "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 SLURM_STEP_ID";
        let first = job.start("barrier", &format!("{step}=0 {launcher}=0"));
        job.start("barrier", &format!("{step}=0 {launcher}=1 SLURM_JOB_ID=8"))
            .wait()
            .failed_with(&["it belongs to job"]);
        job.start("barrier", &format!("{step}=1 {launcher}=1")).wait().succeeded();
        first.wait().succeeded();
    }
}

#[test]
fn the_steps_of_one_slurm_job_are_told_apart_where_srun_starts_the_ranks() {
    for copied in ["", "WORLD_SIZE=2 RANK={rank}"] {
        let job = Job::new();
        let start = |rank: &str, step| {
            let slurm =
                format!("SLURM_JOB_ID=7 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_ID={step} SLURM_PROCID={rank}");
            job.start("barrier", &format!("{slurm} {}", copied.replace("{rank}", rank)))
        };
        let _first = start("0", 0);
        start("1", 1).wait().failed_with(&["it belongs to job"]);
        start("1", 0).wait().succeeded();
    }
}

#[test]
fn rank_0_says_whom_it_turned_away_and_why_but_not_each_time() {
    let job = Job::new();
    let host = job.start("barrier", "RANK=0 WORLD_SIZE=2");
    for _ in 0..3 {
        job.start("barrier", "RANK=1 WORLD_SIZE=2 WEBCCL_TOKEN=other")
            .wait()
            .failed_with(&["token is wrong"]);
    }
    job.start("barrier", "RANK=1 WORLD_SIZE=2 TORCHELASTIC_RUN_ID=\x1b[2J").wait().failed_with(&["job"]);
    let (mut newer, _) = tungstenite::connect(format!("ws://127.0.0.1:{}/ws", job.port)).unwrap();
    let knock = serde_json::json!({ "Knock": { "version": 999, "nonce": vec![0; 16] } });
    newer.send(knock.to_string().into()).unwrap();
    newer.read().unwrap();

    job.start("barrier", "RANK=1 WORLD_SIZE=2").wait().succeeded();
    let stderr = host.wait().succeeded().stderr;
    let said = |why| stderr.matches(&format!("the hub turned away a rank from this machine: {why}")).count();
    let reasons =
        ["its token is wrong", "it belongs to job \"\\u{1b}[2J/29500\"", "it speaks protocol version 999"];
    assert_eq!(reasons.map(said), [1; 3], "{stderr}");
}
