//! What is measured. Each clock starts at a request and stops at a watched change.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tokio::sync::watch;
use tokio::task::JoinSet;
use weir_api::Metadata;
use weir_cluster::Client;
use weir_sandbox::{ControlPlane, GitOptions, GitServer, Options, Process, User};

use crate::Settings;
use crate::engine::{self, Engine};
use crate::fleet::{self, Fleet, MANAGED, NAMESPACE};
use crate::observer::{self, Seen, all};
use crate::report::{Cost, Results};

const CHAIN: usize = 10;
const PATIENCE: Duration = Duration::from_secs(600);
/// Lets trailing writes land in the round that caused them.
const SETTLE: Duration = Duration::from_secs(1);

struct Bench<'a> {
    settings: &'a Settings,
    user: User,
    client: Client,
    seen: watch::Receiver<Seen>,
    processes: Vec<Process>,
    results: Results,
    plane: ControlPlane,
}

/// The counters when a round began.
struct Mark {
    requests: usize,
    cpu: Option<Duration>,
    time: Instant,
}

pub async fn run(engine: &Engine, settings: &Settings) -> Result<Results> {
    let server = GitServer::start(GitOptions::default())?;
    let mut apps = Fleet::commit(&server, "app", settings.apps)?;
    let mut chain = Fleet::commit(&server, "link", CHAIN)?;
    let plane =
        ControlPlane::start(Options { crds: engine.crds()?, audit: true, ..Options::default() })?;
    let client = Client::connect(Some(&plane.kubeconfig(User::Admin)), None).await?;
    fleet::create_tenant(&client).await?;

    let mut tasks = JoinSet::new();
    let seen = observer::observe(&client, &mut tasks).await?;
    let processes = engine.start(&plane)?;
    let (peak, ids) = (watch::Sender::new(None), ids(&processes));
    let peak_memory = peak.subscribe();
    tasks.spawn(async move {
        loop {
            peak.send_modify(|peak| *peak = engine::memory(&ids).max(*peak));
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    });

    let results = Results::new(engine.name());
    let mut bench =
        Bench { settings, user: engine.user(), client, seen, processes, results, plane };
    let start = bench.install(&apps, false).await?;
    bench.finish(&format!("Install {} apps", settings.apps), &start, &apps.apps).await?;
    bench.change_one_app(&mut apps).await?;
    bench.rest().await?;
    bench.delete_a_service(&apps).await?;
    bench.install(&chain, true).await?;
    bench.change_a_chain(&mut chain).await?;
    bench.results.peak_memory = *peak_memory.borrow();
    Ok(bench.results)
}

fn ids(processes: &[Process]) -> Vec<u32> {
    processes.iter().map(Process::id).collect()
}

impl Bench<'_> {
    /// Gives the moment at which the Kustomizations began to be created, after the first fetch.
    async fn install(&mut self, fleet: &Fleet, chained: bool) -> Result<Mark> {
        let interval = format!("{}s", self.settings.interval);
        fleet::create(&self.client, vec![fleet.source(&interval)]).await?;
        self.until("a fetch", |seen| seen.fetched.values().any(|r| *r == fleet.revision)).await?;
        tokio::time::sleep(SETTLE).await;
        let start = self.mark()?;
        fleet::create(&self.client, fleet.kustomizations(&interval, chained)).await?;
        self.until_ready(fleet, &fleet.apps, "first").await?;
        Ok(start)
    }

    async fn change_one_app(&mut self, fleet: &mut Fleet) -> Result<()> {
        for round in 0..self.settings.rounds {
            let (app, value) = ([self.pick(fleet, round)], format!("round-{round}"));
            fleet.change(&app, &value)?;
            let start = self.mark()?;
            fleet.request_fetch(&self.client).await?;
            self.until("the change", |seen| all(&seen.values, &app, &value)).await?;
            self.results.add("Change one app: it is live", start.time.elapsed(), None);
            self.until_ready(fleet, &app, &value).await?;
            self.finish("Change one app: all Ready at the revision", &start, &app).await?;
        }
        Ok(())
    }

    async fn rest(&mut self) -> Result<()> {
        let start = self.mark()?;
        tokio::time::sleep(Duration::from_secs(self.settings.interval)).await;
        self.finish("Rest for one interval", &start, &[]).await
    }

    async fn delete_a_service(&mut self, fleet: &Fleet) -> Result<()> {
        let services = self.client.resolve("v1", "Service").await?;
        for round in 0..self.settings.rounds {
            let app = [self.pick(fleet, round)];
            let service = self.client.get(&services, NAMESPACE, &app[0]).await?;
            let old = Metadata::of(&service.context("a Service is missing")?);
            let start = self.mark()?;
            self.client.delete(&services, &old).await?;
            let is_back =
                |seen: &Seen| seen.services.get(&old.name).is_some_and(|uid| *uid != old.uid);
            self.until("the Service", is_back).await?;
            self.finish("Delete a Service: it is back", &start, &app).await?;
        }
        Ok(())
    }

    async fn change_a_chain(&mut self, fleet: &mut Fleet) -> Result<()> {
        let links = fleet.apps.clone();
        for round in 0..self.settings.rounds {
            let value = format!("round-{round}");
            fleet.change(&links, &value)?;
            let start = self.mark()?;
            fleet.request_fetch(&self.client).await?;
            self.until_ready(fleet, &links, &value).await?;
            self.finish(&format!("Change a chain of {CHAIN}: all Ready"), &start, &links).await?;
        }
        Ok(())
    }

    /// Spreads the rounds evenly over the apps, since a place in a queue may matter.
    fn pick(&self, fleet: &Fleet, round: usize) -> String {
        fleet.apps[(2 * round + 1) * fleet.apps.len() / (2 * self.settings.rounds)].clone()
    }

    async fn until_ready(&mut self, fleet: &Fleet, changed: &[String], value: &str) -> Result<()> {
        let done = |seen: &Seen| {
            all(&seen.applied, &fleet.apps, &fleet.revision) && all(&seen.values, changed, value)
        };
        self.until("every Kustomization to be Ready", done).await
    }

    async fn until(&mut self, what: &str, done: impl Fn(&Seen) -> bool) -> Result<()> {
        let start = Instant::now();
        while tokio::time::timeout(SETTLE, self.seen.wait_for(&done)).await.is_err() {
            self.processes.iter_mut().try_for_each(Process::check_running)?;
            if start.elapsed() > PATIENCE {
                bail!(self.processes[0].failure(format!("kept us waiting for {what}")));
            }
        }
        Ok(())
    }

    fn mark(&self) -> Result<Mark> {
        let requests = self.plane.requests(self.user)?.len();
        Ok(Mark { requests, cpu: engine::cpu(&ids(&self.processes)), time: Instant::now() })
    }

    /// Ends a round that was about the apps `concerned`.
    async fn finish(&mut self, scenario: &str, start: &Mark, concerned: &[String]) -> Result<()> {
        let wall = start.time.elapsed();
        tokio::time::sleep(SETTLE).await;
        let cpu = engine::cpu(&ids(&self.processes)).zip(start.cpu).map(|(now, then)| now - then);
        let requests = self.plane.requests(self.user)?.split_off(start.requests);
        let on_other_apps = requests.iter().filter(|request| {
            MANAGED.contains(&request.resource.as_str())
                && request.verb != "watch"
                && request.name != "tenant"
                && !concerned.contains(&request.name)
        });
        let cost = Cost { cpu, requests: requests.len(), on_other_apps: on_other_apps.count() };
        self.results.add(scenario, wall, Some(cost));
        Ok(())
    }
}
