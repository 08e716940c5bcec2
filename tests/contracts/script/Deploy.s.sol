// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {Counter} from "../src/Counter.sol";

/// The part of forge-std that the script needs.
interface Vm {
    function etch(address target, bytes calldata code) external;
    function startBroadcast() external;
}

contract Deploy {
    Vm constant vm = Vm(address(uint160(uint256(keccak256("hevm cheat code")))));
    address constant CREATE2_FACTORY = 0x4e59b44847b379578588920cA78FbF26c0B4956C;

    function run() external returns (Counter plain, Counter salted) {
        vm.startBroadcast();
        plain = new Counter(1);
        plain.add(2);
        bytes memory code = abi.encodePacked(type(Counter).creationCode, abi.encode(10));
        (bool created, bytes memory result) = CREATE2_FACTORY.call(abi.encodePacked(bytes32("called"), code));
        require(created);
        salted = Counter(address(bytes20(result)));
        salted.add(20);
    }

    /// forge tries a salted `new` only on the factory code that anvil has. What it sends goes to the chain's own.
    function saltedNew(bytes calldata anvilsFactory) external returns (Counter salted) {
        vm.etch(CREATE2_FACTORY, anvilsFactory);
        vm.startBroadcast();
        salted = new Counter{salt: "new"}(100);
        salted.add(5);
    }
}
