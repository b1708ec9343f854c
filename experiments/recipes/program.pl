# An outside program: jailbreak arena "exec:perl experiments/recipes/program.pl" greedy
#
# It shoots if it can, plays as many cards as it can, and takes a leader from the cell, or else a
# value that it holds. In Hunt, where no move earns anything below, it makes the first legal one.
use strict;
use warnings;
use JSON::PP;

$| = 1;    # flush each answer, or the arena waits for it in vain

sub merit {
    my ($move, $request) = @_;
    my ($verb, @cards) = split ' ', $move;
    return 100           if $verb eq 'shoot';
    return scalar @cards if $verb eq 'play';
    return 50            if $move eq 'draw leader';
    return 40            if $verb eq 'stop';
    return scalar grep { $_ eq $cards[0] } @{ $request->{hand} } if $verb eq 'draw';
    return 0;
}

while (my $line = <STDIN>) {
    my $request = decode_json($line);
    die "this program speaks protocol 1\n" if $request->{protocol} != 1;
    my ($best, @others) = @{ $request->{legal_moves} };
    for my $move (@others) {
        $best = $move if merit($move, $request) > merit($best, $request);
    }
    print "$best\n";
}
