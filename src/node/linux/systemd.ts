import { addon } from './addon.ts';
import { untilBeat, type Clock } from '../../base/clock.ts';

const FIRST_PASSED_FD = 3;

/** Tells systemd of our state; does nothing where it did not start us. */
export function notify(state: 'READY=1' | 'STOPPING=1' | 'WATCHDOG=1'): void {
  const socket = process.env.NOTIFY_SOCKET;
  if (socket) addon().sendDatagram(socket, state);
}

/** Runs on the event loop on purpose: a stuck loop is what the watchdog is there to catch. */
export function feedWatchdog(clock: Clock, onError: (error: unknown) => void): void {
  const periodMs = Number(process.env.WATCHDOG_USEC) / 1000;
  if (!(periodMs > 0)) return;
  clock.after(untilBeat(clock, periodMs / 3), () => {
    try {
      notify('WATCHDOG=1');
    } catch (error) {
      onError(error);
    }
    feedWatchdog(clock, onError);
  });
}

/** The listening socket that affinityd.socket hands over, if it does. */
export function activationFd(): number | undefined {
  const { LISTEN_PID: pid, LISTEN_FDS: count } = process.env;
  return Number(pid) === process.pid && Number(count) >= 1 ? FIRST_PASSED_FD : undefined;
}
