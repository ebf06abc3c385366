// A child of src/doctor/cluster/check-cluster.ts.
import { captureChecker } from '../src/doctor/cluster/capture-check.ts';
import { serve } from '../src/doctor/cluster/worker.ts';

serve(captureChecker);
