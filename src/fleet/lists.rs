//! Resources and prompts, across all servers.

use serde::Serialize;
use tokio::task::JoinSet;

use super::{Fleet, Member};
use crate::{
    client::{
        error::{Error, ErrorKind},
        tether::Tether,
    },
    protocol::{
        List, Prompt, PromptResult, Resource, ResourceResult, ResourceTemplate, uri_template,
    },
    util::printable::shortened_name,
};

/// Each asks the servers side by side, and gives each one's list or error in the order of their names.
///
/// A server is left out unless it publishes its tools and has said that it offers the list. So a
/// lazy server without one is not started, and a parked one is not woken. All are cancel safe.
impl Fleet {
    /// The resources of every server that has any.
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

    /// The prompts of every server that has any.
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
            if let Some(tether) = member.offering(list.capability) {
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

/// Each finds the server by its lists, and a server that is alone in the fleet answers for itself.
/// To name the server, use [`Member::tether`]. Both are cancel safe.
impl Fleet {
    /// Reads a resource from the server that lists its URI, or else has the template that fits it best.
    ///
    /// # Errors
    ///
    /// [`UnknownServer`](ErrorKind::UnknownServer) if no server has it, and
    /// [`InvalidArguments`](ErrorKind::InvalidArguments) if several do. Otherwise as
    /// [`Tether::read_resource`].
    pub async fn read_resource(&self, uri: &str) -> Result<ResourceResult, Error> {
        let claims = async {
            let (listed, templates) =
                tokio::join!(self.list_resources(), self.list_resource_templates());
            let mut claims = best_fits(listed, |it| (it.uri()? == uri).then_some(usize::MAX));
            claims.extend(best_fits(templates, |it| uri_template::fit(&it.uri_template()?, uri)));
            claims
        };
        let mut member = self.server_of(uri, claims).await?;
        loop {
            match member.running()?.read_resource(uri).await {
                Err(error) => member = self.successor(&member, error)?,
                result => return result,
            }
        }
    }

    /// Gets a prompt from the server that lists its name.
    ///
    /// # Errors
    ///
    /// As [`read_resource`](Self::read_resource), and as [`Tether::get_prompt`].
    pub async fn get_prompt(
        &self,
        name: &str,
        arguments: impl Serialize,
    ) -> Result<PromptResult, Error> {
        let arguments =
            serde_json::value::to_raw_value(&arguments).map_err(Error::invalid_arguments)?;
        let claims =
            async { best_fits(self.list_prompts().await, |it| (it.name()? == name).then_some(0)) };
        let mut member = self.server_of(name, claims).await?;
        loop {
            match member.running()?.get_prompt(name, &arguments).await {
                Err(error) => member = self.successor(&member, error)?,
                result => return result,
            }
        }
    }

    async fn server_of(
        &self,
        key: &str,
        claims: impl Future<Output = Vec<Claim>>,
    ) -> Result<Member, Error> {
        if let [only] = self.members().as_slice() {
            return Ok(only.clone());
        }
        let (claims, key) = (claims.await, shortened_name(key));
        let best = claims.iter().filter_map(|(_, fit)| *fit.as_ref().ok()?).max();
        let has_it =
            |(_, fit): &&Claim| best.is_some() && fit.as_ref().is_ok_and(|fit| *fit == best);
        let owners: Vec<_> = claims.iter().filter(has_it).map(|(member, _)| member).collect();
        match owners.as_slice() {
            [owner] => Ok((*owner).clone()),
            [] => {
                let silent =
                    claims.iter().find_map(|(it, fit)| Some((it.name(), fit.as_ref().err()?)));
                let note = silent.map(|(name, error)| format!(" (`{name}` gave no list: {error})"));
                let message = format!("no server lists `{key}`{}", note.unwrap_or_default());
                Err(Error::new(ErrorKind::UnknownServer, message))
            }
            several => {
                let names = several.iter().map(|member| format!("`{}`", member.name()));
                let names = Vec::from_iter(names).join(", ");
                let message = format!("several servers list `{key}`; name one of {names}");
                Err(Error::new(ErrorKind::InvalidArguments, message))
            }
        }
    }
}

/// How well the best item of a server's list fits, or why there is no list.
type Claim = (Member, Result<Option<usize>, Error>);

fn best_fits<T>(
    lists: Vec<(Member, Result<Vec<T>, Error>)>,
    fit: impl Fn(&T) -> Option<usize>,
) -> Vec<Claim> {
    let best = |items: Vec<T>| items.iter().filter_map(&fit).max();
    lists.into_iter().map(|(member, list)| (member, list.map(best))).collect()
}
