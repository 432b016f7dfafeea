//! Resources and prompts, across all servers.

use tokio::task::JoinSet;

use super::{Fleet, Member};
use crate::{
    client::{error::Error, tether::Tether},
    protocol::{List, Prompt, Resource, ResourceTemplate},
};

/// Each asks the servers side by side, and gives each one's list or error in the order of their names.
///
/// A server is left out unless it publishes its tools and has said that it offers the list. So a
/// lazy server without one is not started, and a parked one is not woken. All are cancel safe.
impl Fleet {
    /// The resources of every server that has any. Read one through [`Member::tether`].
    pub async fn list_resources(&self) -> Vec<(Member, Result<Vec<Resource>, Error>)> {
        self.list(List::RESOURCES, |tether| async move { tether.list_resources().await }).await
    }

    /// The resource templates of every server that has resources.
    pub async fn list_resource_templates(
        &self,
    ) -> Vec<(Member, Result<Vec<ResourceTemplate>, Error>)> {
        self.list(List::TEMPLATES, |tether| async move { tether.list_resource_templates().await })
            .await
    }

    /// The prompts of every server that has any. Get one through [`Member::tether`].
    pub async fn list_prompts(&self) -> Vec<(Member, Result<Vec<Prompt>, Error>)> {
        self.list(List::PROMPTS, |tether| async move { tether.list_prompts().await }).await
    }

    async fn list<T: Send + 'static, F>(
        &self,
        list: List,
        ask: impl Fn(Tether) -> F,
    ) -> Vec<(Member, T)>
    where
        F: Future<Output = T> + Send + 'static,
    {
        let mut asking = JoinSet::new();
        for member in self.members() {
            let is_offered = member.server_info().is_some_and(|info| info.offers(list.capability));
            if let Some(tether) =
                member.tether().filter(|it| is_offered && it.status().publishes_tools()).cloned()
            {
                let (runtime, answer) = (tether.runtime().clone(), ask(tether));
                asking.spawn_on(async move { (member, answer.await) }, &runtime);
            }
        }
        let mut answers = Vec::new();
        while let Some(answer) = asking.join_next().await {
            answers.extend(answer.ok());
        }
        answers.sort_by(|(one, _), (other, _)| one.name().cmp(other.name()));
        answers
    }
}
