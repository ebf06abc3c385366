// A child of src/cluster/check-cluster.ts.
import { captureChecker } from '../src/cluster/capture-check.ts';
import { serve } from '../src/cluster/worker.ts';

serve(captureChecker);
