//! A real node: containerd, a kubelet and a scheduler, inside namespaces of their own.

use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use weir_dist::image::Image;
use weir_sandbox::{ControlPlane, Process, Program, Registry, User};

/// Where Pods reach this machine.
pub const NODE_ADDRESS: &str = "10.88.0.1";
/// The `kubernetes` Service.
const API_ADDRESS: &str = "10.96.0.1";
const BRIDGE: &str = "pods0";
const SOCKET: &str = "/run/containerd/containerd.sock";
const PLUGINS: [&str; 2] = ["/usr/lib/cni", "/opt/cni/bin"];
const PAUSE: &str = "#include <unistd.h>\nint main(void) { for (;;) pause(); }\n";

/// Runs this program again, confined. Its network has no way out.
pub fn confine(arguments: impl Iterator<Item = String>) -> Result<ExitStatus> {
    let script = include_str!("confine.sh");
    let mut command = Command::new("sh");
    command.args(["-c", script, "sh", "outer"]).arg(std::env::current_exe()?).args(arguments);
    command.envs([
        ("SCRIPT", script),
        ("BRIDGE", BRIDGE),
        ("NODE_ADDRESS", NODE_ADDRESS),
        ("API_ADDRESS", API_ADDRESS),
    ]);
    Ok(command.status()?)
}

/// Fetches what the node needs while there is a network, and says what must be installed.
pub fn prepare() -> Result<()> {
    const HINT: &str = "install containerd, runc, the CNI plugins and iproute2 (Debian: containerd runc containernetworking-plugins iproute2)";
    let id = Command::new("id").arg("-u").output()?;
    ensure!(id.stdout == b"0\n", "a kubelet needs root");
    for (program, flag) in [("containerd", "--version"), ("runc", "--version"), ("ip", "-V")] {
        Command::new(program)
            .arg(flag)
            .output()
            .with_context(|| format!("there is no {program}; {HINT}"))?;
    }
    plugins().context(HINT)?;
    for program in [
        Program::Etcd,
        Program::ApiServer,
        Program::Kubelet,
        Program::Scheduler,
        Program::Kubectl,
        Program::Crane,
        Program::Helm,
    ] {
        program.locate()?;
    }
    Ok(())
}

fn plugins() -> Option<&'static str> {
    PLUGINS.into_iter().find(|folder| Path::new(folder).join("bridge").exists())
}

/// Passes connections to `public` on to a server on loopback, for as long as the runtime lasts.
pub async fn expose(public: &str, local: &str) -> Result<()> {
    let local = local.to_owned();
    forward(public, move || std::future::ready(Some(local.clone()))).await
}

/// As [`expose`], to wherever `find` says for each connection.
pub async fn forward<F>(public: &str, find: impl Fn() -> F + Send + 'static) -> Result<()>
where
    F: Future<Output = Option<String>> + Send + 'static,
{
    let listener = TcpListener::bind(public).await?;
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let finding = find();
            tokio::spawn(async move {
                let mut server = TcpStream::connect(finding.await?).await.ok()?;
                tokio::io::copy_bidirectional(&mut client, &mut server).await.ok()
            });
        }
    });
    Ok(())
}

/// Pushes an image, and gives the name by which the node pulls it.
pub fn push(registry: &Registry, image: &Image<'_>) -> Result<String> {
    image.write(&registry.scratch().path().join("layout"))?;
    let reference = format!("{}/{}:{}", registry.host(), image.name, image.tag);
    registry.run(Program::Crane, &["push", "layout", &reference])?;
    Ok(reference)
}

pub async fn start(plane: &ControlPlane, registry: &Registry) -> Result<Vec<Process>> {
    expose(&format!("{API_ADDRESS}:443"), plane.url().trim_start_matches("https://")).await?;
    let scratch = plane.scratch();
    let (source, pause) = (scratch.write("pause.c", PAUSE)?, scratch.path().join("pause"));
    ensure!(
        Command::new("cc").arg("-static").arg(source).arg("-o").arg(&pause).status()?.success(),
        "cannot compile the pause program"
    );
    let pause = push(
        registry,
        &Image { name: "pause", program: &std::fs::read(pause)?, tag: "1", libraries: &[] },
    )?;

    std::fs::create_dir(scratch.path().join("cni"))?;
    let addresses = json!({"type": "host-local", "ranges": [[{"subnet": "10.88.0.0/24", "gateway": NODE_ADDRESS}]], "routes": [{"dst": "0.0.0.0/0"}]});
    let bridge = json!({"type": "bridge", "bridge": BRIDGE, "isGateway": true, "ipam": addresses});
    scratch.write(
        "cni/pods.conflist",
        json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}).to_string(),
    )?;
    let (folder, plugins) = (scratch.path().display(), plugins().unwrap_or_default());
    let runtime = format!(
        "version = 2\ndisabled_plugins = ['io.containerd.internal.v1.opt']\n\
         [plugins.'io.containerd.grpc.v1.cri']\nsandbox_image = '{pause}'\nrestrict_oom_score_adj = true\ndisable_apparmor = true\n\
         [plugins.'io.containerd.grpc.v1.cri'.cni]\nbin_dir = '{plugins}'\nconf_dir = '{folder}/cni'\n"
    );
    let settings = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{SOCKET}"),
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupDriver": "cgroupfs", "cgroupsPerQOS": false, "enforceNodeAllocatable": [],
        "makeIPTablesUtilChains": false, "failSwapOn": false, "oomScoreAdj": 0,
        "volumePluginDir": "/var/lib/kubelet/volume-plugins", "resolvConf": "",
    });
    scratch.write("containerd.toml", runtime)?;
    scratch.write("kubelet.json", settings.to_string())?;
    let kubeconfig = format!("--kubeconfig={}", plane.kubeconfig(User::System).display());
    let address = format!("--node-ip={NODE_ADDRESS}");
    let commands = [
        ("containerd", "containerd".into(), vec!["--config=containerd.toml"]),
        (
            "kube-scheduler",
            Program::Scheduler.locate()?,
            vec![&*kubeconfig, "--leader-elect=false", "--secure-port=0"],
        ),
        (
            "kubelet",
            Program::Kubelet.locate()?,
            vec![&*kubeconfig, "--config=kubelet.json", &address],
        ),
    ];
    commands
        .into_iter()
        .map(|(name, program, flags)| Ok(scratch.spawn(name, Command::new(program).args(flags))?))
        .collect()
}

/// The libraries that a program was linked with.
pub fn libraries(program: &std::path::Path) -> Result<Vec<std::path::PathBuf>> {
    let listed = String::from_utf8(Command::new("ldd").arg(program).output()?.stdout)?;
    Ok(listed.split_whitespace().filter(|word| word.starts_with('/')).map(Into::into).collect())
}
