//! Where the files that a client names may lie.

use tarn_error::{Detail, Error, ErrorKind, Result};
use tarn_store::{Location, OWN_FOLDER};
use uuid::Uuid;

use crate::Folder;

/// The locations that the operator has opened to tables.
#[derive(Clone, Debug)]
pub struct AllowedLocations {
    /// The lake's own location.
    pub warehouse: Location,
    /// The locations of `--allow-location`. Nothing is ever deleted there.
    pub allowed: Vec<Location>,
}

impl AllowedLocations {
    /// Parses the location of a file that was there before. The file must not lie in the warehouse, where garbage
    /// collection would not know that it is in use.
    pub fn check_outside(&self, path: &str) -> Result<Location> {
        let (location, real) = resolve(path)?;
        if !self.allowed.iter().any(|prefix| real.is_within(prefix)) {
            return Err(not_allowed(format!("{path} is not under any --allow-location")));
        }
        if real.is_within(&self.warehouse) || location.is_within(&self.warehouse) {
            return Err(Error::invalid(format!("{path} lies in the warehouse, so it is Tarn's own; use INSERT")));
        }
        Ok(location)
    }

    /// Parses a location that may be read, whichever table it belongs to.
    pub fn check_readable(&self, path: &str) -> Result<Location> {
        let (location, real) = resolve(path)?;
        let problem = match real.below(&self.warehouse) {
            Some(parts) if parts.first().is_some_and(|first| first == OWN_FOLDER) => "lies among Tarn's own files",
            Some(_) if real != location => "leads into the warehouse through a link",
            None if !self.allowed.iter().any(|prefix| real.is_within(prefix)) => {
                return Err(not_allowed(format!("{path} is not in the warehouse, and not under any --allow-location")));
            }
            _ => return Ok(location),
        };
        Err(denied(format!("{path} {problem}")))
    }

    /// Parses the location of a table or view, or of one of its files.
    pub fn check(&self, path: &str, owner: Uuid) -> Result<Location> {
        let location = self.check_readable(path)?;
        self.check_owner(&location, owner).map(|()| location)
    }

    /// Refuses a file of another table. One table's location may hold the folders of others.
    pub fn check_owner(&self, file: &Location, owner: Uuid) -> Result<()> {
        match Folder::around(&self.warehouse, file).filter(|folder| folder.uuid != owner) {
            Some(other) => Err(Error::invalid(format!("{file} lies in the folder of another table, {}", other.name))),
            None => Ok(()),
        }
    }
}

/// The location as it is spelled, and where symbolic links lead it.
fn resolve(path: &str) -> Result<(Location, Location)> {
    let location: Location = path.parse()?;
    let real = location.without_links()?;
    Ok((location, real))
}

fn denied(message: String) -> Error {
    Error::new(ErrorKind::Denied, message)
}

fn not_allowed(message: String) -> Error {
    denied(message).with_detail(Detail::LocationNotAllowed)
}
