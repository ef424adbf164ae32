<?php
$url = parse_url(getenv('ATOMGATE_URL') ?: 'redis://127.0.0.1:6380');
$gate = new Redis();
$gate->connect($url['host'], $url['port']);

// rawCommand returns false for nil, and also for some errors.
function call(Redis $gate, ...$args)
{
    $gate->clearLastError();
    $reply = $gate->rawCommand(...$args);
    if ($gate->getLastError() !== null) {
        throw new RedisException($gate->getLastError());
    }
    return $reply === false ? null : $reply;
}

$allowed = call($gate, 'TRYSPIN', 'asha', 'ID', bin2hex(random_bytes(16)));
echo $allowed === 1 ? "spin allowed\n" : "spin denied\n";

call($gate, 'BOARD.ADD', 'arcade', 'asha', 170, 'ravi', 90);
foreach (call($gate, 'BOARD.TOP', 'arcade', 3) as [$rank, $member, $score]) {
    echo "$rank $member $score\n";
}

$token = bin2hex(random_bytes(16));
$fence = call($gate, 'LOCK.ACQUIRE', 'payout', $token, '30s');
if ($fence === null) {
    echo "lock busy\n";
} else {
    try {
        echo "fence $fence\n";
    } finally {
        call($gate, 'LOCK.RELEASE', 'payout', $token);
    }
}
