// Before these tests: builds the first release from git history, or finds it in the cache.
import { buildRevision, FIRST_RELEASE } from '../../../scripts/build-revision.js';

export default function setup(project) {
  project.provide('firstRelease', buildRevision(FIRST_RELEASE));
}
